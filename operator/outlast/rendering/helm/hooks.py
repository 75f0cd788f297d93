"""A chart's hooks: objects that are made at a step of an install, upgrade, rollback or deletion, and not kept up."""

import re
from dataclasses import dataclass, field
from typing import Self

from outlast.api.objects import BINDINGS, Obj, annotation, dig, group_kind
from outlast.manifests.ordering import Stage, stage

HOOK = "helm.sh/hook"
WEIGHT = "helm.sh/hook-weight"
DELETE_POLICY = "helm.sh/hook-delete-policy"


@dataclass(frozen=True)
class Hook:
    """A hook, with what its annotations say. Helm has already left out any with an event that it does not know."""

    manifest: Obj = field(repr=False)  # placed and patched, not hardened
    events: tuple[str, ...]  # pre- or post- with install, upgrade, rollback or delete; or test
    weight: int
    delete_policies: tuple[str, ...]  # before-hook-creation, hook-succeeded, hook-failed; never empty
    origin: str  # file:line

    @classmethod
    def of(cls, manifest: Obj, origin: str = "") -> Self:
        """Read from the object's annotations, with Helm's defaults."""
        events = ("test" if event == "test-success" else event for event in _words(manifest, HOOK))
        weight = annotation(manifest, WEIGHT) or ""
        return cls(
            manifest,
            tuple(dict.fromkeys(events)),
            int(weight) if re.fullmatch(r"[-+]?[0-9]{1,18}", weight) else 0,
            _words(manifest, DELETE_POLICY) or ("before-hook-creation",),
            origin,
        )


def is_hook(obj: Obj) -> bool:
    return annotation(obj, HOOK) is not None


def is_only_a_test(manifest: Obj) -> bool:
    """Whether an object, which may be malformed, is a hook that only `helm test` would run."""
    is_a_hook = isinstance(dig(manifest, "metadata", "annotations", HOOK), str)
    return is_a_hook and set(_words(manifest, HOOK)) <= {"test", "test-success"}


def in_running_order(hooks: list[Hook]) -> tuple[Hook, ...]:
    """By weight, then by name, and then by kind, so that a Job follows its ServiceAccount and RBAC."""

    def rank(hook: Hook) -> tuple[int, str, Stage, bool]:
        kind = group_kind(hook.manifest)
        return hook.weight, hook.manifest["metadata"]["name"], stage(kind), kind in BINDINGS

    return tuple(sorted(hooks, key=rank))


def _words(manifest: Obj, name: str) -> tuple[str, ...]:
    words = (word.strip().lower() for word in (annotation(manifest, name) or "").split(","))
    return tuple(filter(None, words))
