"""Maintenance windows, which Operands and policies both carry, and freezes."""

from typing import Annotated

from pydantic import ConfigDict, Field

from outlast.api.base import Duration, Model, validations

_FIELD = "[-0-9A-Za-z*,/#]+"
_SCHEDULE = f"^ *(@(hourly|daily|weekly|monthly|yearly)|{_FIELD}( +{_FIELD}){{4}}) *$"

Moment = Annotated[str, Field(max_length=64, json_schema_extra={"format": "date-time"})]


class Window(Model):
    model_config = ConfigDict(
        json_schema_extra=validations(
            (f"self.schedule.matches('{_SCHEDULE}')", 'schedule must have five cron fields, such as "0 2 * * SAT"'),
            ("duration(self.duration) > duration('0s')", "duration must be more than zero"),
        )
    )

    schedule: str = Field(max_length=256)
    """When it opens, as a cron line such as "0 2 * * SAT"."""
    duration: Duration
    """How long it stays open."""
    time_zone: str = Field("UTC", pattern="^[A-Za-z][-+A-Za-z0-9_]*(/[-+A-Za-z0-9_]+){0,2}$", max_length=64)
    """The zone of the schedule, such as Europe/Berlin."""


class Freeze(Model):
    model_config = ConfigDict(json_schema_extra=validations(("self.from < self.until", "until must be after from")))

    from_: Moment = Field(alias="from")
    """When it begins, such as "2027-11-25T00:00:00Z"."""
    until: Moment
    """When it ends."""
    reason: str | None = Field(None, max_length=256)
    """Why, for the tenants whose changes wait."""


Windows = Annotated[list[Window], Field(max_length=32)]
