"""What outlast tells users through Events."""

from dataclasses import dataclass

from outlast.api.objects import Ref


@dataclass(frozen=True)
class Notice:
    """Something that was done, or passed over, and that a user may want to know of. It becomes an Event."""

    reason: str
    message: str
    warning: bool = False
    about: Ref | None = None
