"""What rendering asks of whoever runs Helm."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Protocol

from outlast.api import limits
from outlast.api.objects import Obj


class Kind(NamedTuple):
    """A kind as discovery lists it."""

    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool


class Sight(Enum):
    """How much of the cluster a run sees."""

    NOTHING = "nothing"  # there is no view
    KINDS = "kinds"  # discovery, and no object
    OTHERS = "others"  # as at a first install: what it may read, but for the Operand's own objects
    ALL = "all"


@dataclass(frozen=True)
class Run:
    archive: bytes = field(repr=False)
    values: Obj = field(repr=False)
    upgrade: bool
    sight: Sight
    kinds: frozenset[Kind] = frozenset()  # to be shown besides the cluster's
    check_schema: bool = True
    seconds: int = limits.HELM_SECONDS  # of CPU


class HelmFailed(Exception):
    """Helm ended with an error. The text is its own, and may quote a secret."""


class Helm(Protocol):
    """Helm, for one Operand's release. Its runs all see the cluster as the first one did."""

    @property
    def has_cluster(self) -> bool: ...

    @property
    def saw_own(self) -> bool:
        """Whether a `lookup` has found one of the Operand's own objects."""

    @property
    def secrets(self) -> Collection[str]:
        """The data of the Secrets that `lookup` has found."""

    def serves(self, kind: Kind) -> bool: ...

    def template(self, run: Run) -> str:
        """The output of `helm template`. Raises HelmFailed, or RenderFailed when a limit or the cluster stops it."""

    def live(self, api_version: str, kind: str, namespace: str, name: str) -> Obj | None:
        """A live object that is the Operand's, or that it may adopt."""
