"""When maintenance windows are open and no freeze is on. The time is passed in."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from outlast.api.times import epoch_of, seconds, timestamp
from outlast.api.windows import Freeze, Window

_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * SUN",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_STEPS = 400  # openings that are tried in search of a common one: a year of daily windows
_QUESTIONS = 1600  # for a window's next opening, of which a step may ask many
_DAY = 86400


@dataclass(frozen=True)
class Timetable:
    """The windows and freezes of one policy, or of an Operand. Any one of its windows will do."""

    owner: str
    windows: Sequence[Window] = ()
    freezes: Sequence[Freeze] = ()


@dataclass(frozen=True)
class Closed:
    is_frozen: bool
    explanation: str
    until: float  # when to look again


def faults(windows: Sequence[Window]) -> Iterator[str]:
    """What is wrong with these windows that a schema cannot tell."""
    return (f"spec.windows[{index}].{fault}" for index, window in enumerate(windows) if (fault := _fault(window)))


@lru_cache(1024)  # every pass asks
def _fault(window: Window) -> str | None:
    try:
        ZoneInfo(window.time_zone)
    except (KeyError, ValueError, OSError):
        return f'timeZone: "{window.time_zone}" is not a zone, such as Europe/Berlin'
    try:
        return f'schedule: "{window.schedule}" never comes' if _opens(window, 0) == math.inf else None
    except CronSimError as error:
        return f'schedule: "{window.schedule}" is not a cron line: {str(error).lower()}'


def closed(timetables: Sequence[Timetable], now: float) -> Closed | None:
    """Why nothing may begin now, or None if every timetable allows it. The windows must have no faults."""
    opens = _common_opening(timetables, now)
    if opens == now:
        return None
    when = "no time was found at which all are open" if opens is None else f"it opens at {timestamp(opens)}"
    until = opens or now + _DAY
    for table in timetables:
        if freeze := _freeze_at(table, now):
            why = f" ({freeze.reason})" if freeze.reason else ""
            thaws = epoch_of(freeze.until)
            after = "" if opens == thaws else f"; then it waits for a window, and {when}"
            return Closed(True, f"{table.owner} freezes changes until {timestamp(thaws)}{why}{after}", thaws)
    owners = " and ".join(table.owner for table in timetables if table.windows)
    freezes = (epoch_of(freeze.from_) for table in timetables for freeze in table.freezes)
    until = min([until, *(begins for begins in freezes if begins > now)])
    return Closed(False, f"it waits for a window of {owners}; {when}", until)


def _common_opening(timetables: Sequence[Timetable], now: float) -> float | None:
    ahead: dict[Window, float] = {}  # a window that opens later than the moment need not be asked again
    asked = 0

    def opens(window: Window, moment: float) -> float:
        nonlocal asked
        if ahead.get(window, -math.inf) < moment:
            asked += 1
            ahead[window] = _opens(window, moment)
        return ahead[window]

    moment = now
    for _ in range(_STEPS):
        openings = (min(opens(window, moment) for window in table.windows) for table in timetables if table.windows)
        thaws = (epoch_of(freeze.until) for table in timetables if (freeze := _freeze_at(table, moment)))
        later = max([moment, *openings, *thaws])
        if later == moment:
            return moment
        if later > now + 3650 * _DAY or asked > _QUESTIONS:
            break
        moment = later
    return None


def _freeze_at(table: Timetable, moment: float) -> Freeze | None:
    in_force = (freeze for freeze in table.freezes if epoch_of(freeze.from_) <= moment < epoch_of(freeze.until))
    return max(in_force, key=lambda freeze: epoch_of(freeze.until), default=None)


def _opens(window: Window, moment: float) -> float:
    """The moment itself if the window is open then, or else when it next opens.

    Its duration is elapsed time, so a night on which the clocks change makes it neither longer nor shorter.
    """
    since = max(moment - seconds(window.duration), 0)
    schedule = _NAMED.get(window.schedule.strip(), window.schedule)
    starts = (
        start.timestamp() for start in CronSim(schedule, datetime.fromtimestamp(since, ZoneInfo(window.time_zone)))
    )
    # Asked during an hour that is repeated, the library may answer with a time in its first run.
    return max(moment, next((start for start in starts if start > since), math.inf))
