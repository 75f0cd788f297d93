"""What a verb did with one object."""

from dataclasses import dataclass, field, replace
from typing import Self

from outlast.api.notices import Notice
from outlast.api.objects import Obj
from outlast.api.record import Record
from outlast.decisions.drift import Change


@dataclass(frozen=True)
class Outcome:
    """No verb saves the record. One that must have something recorded before it goes on returns that in `to_record`.

    Its caller saves that and calls it again, so a crash in between loses nothing.
    """

    live: Obj | None = None
    applied: bool = False
    drift: list[Change] = field(default_factory=list)  # what was left as it is
    notices: tuple[Notice, ...] = ()
    to_record: Record | None = None

    def telling(self, *notices: Notice) -> Self:
        return replace(self, notices=(*self.notices, *notices))
