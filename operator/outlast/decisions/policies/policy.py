"""One OperandPolicy, read and checked, and the Operands that it matches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Self

import jsonpointer
import orjson
from pydantic import ValidationError

from outlast.api import labels, limits
from outlast.api.base import explain
from outlast.api.objects import Obj, annotation, dig, selects
from outlast.api.policy import NEEDS_VALUES, PolicySpec
from outlast.api.record import PolicyCopy, Shape
from outlast.api.times import epoch_of
from outlast.decisions.policies import windows

SHAPING = ("values", "patches", "images", "imagePullSecrets")


@dataclass(frozen=True)
class Policy:
    name: str
    spec: PolicySpec = field(repr=False)
    copy: PolicyCopy = field(repr=False)  # what records keep of it
    shape: Shape | None = field(repr=False)  # None if it changes no object
    problem: str | None = None  # why it cannot be used

    @classmethod
    def of(cls, obj: Obj) -> Self:
        """From an OperandPolicy, on a cluster or not."""
        metadata, stated = obj["metadata"], obj.get("spec") or {}
        name, generation, created = metadata["name"], metadata.get("generation", 0), metadata.get("creationTimestamp")
        try:
            spec = PolicySpec.stored(stated)
            problem = "; ".join(_faults(spec, stated)) or None
        except ValidationError as error:
            spec, problem = PolicySpec.stored({"match": {"packages": []}}), explain(error)
        token = annotation(obj, labels.REQUESTED_AT) or ""
        copy = PolicyCopy(created=epoch_of(created) if created else 0, generation=generation, token=token, spec=stated)
        shaping = {part: stated[part] for part in SHAPING if stated.get(part)}
        shape = Shape(name=name, created=copy.created, generation=generation, spec=shaping) if shaping else None
        return cls(name, spec, copy, shape, problem)

    @property
    def needs_labels(self) -> bool:
        return self.spec.match.namespace_selector is not None

    def matches(self, package: str, namespace: str, namespace_labels: Mapping[str, str]) -> bool:
        match = self.spec.match
        return (
            is_among(package, match.packages)
            and is_among(namespace, match.namespaces)
            and selects(dig(self.copy.spec, "match", "namespaceSelector") or {}, dict(namespace_labels))
        )


def is_among(name: str, globs: Sequence[str] | None) -> bool:
    """Whether a name fits one of the globs of a policy's `match`. With no list, every name does."""
    return globs is None or any(fnmatchcase(name, glob) for glob in globs)


def _faults(spec: PolicySpec, stated: Obj) -> Iterator[str]:
    if len(orjson.dumps(stated)) > limits.POLICY_BYTES:
        yield f"spec: larger than {limits.POLICY_BYTES // limits.KIB} KiB"
    selector = spec.match.namespace_selector
    for index, term in enumerate((selector and selector.match_expressions) or ()):
        if (term.operator in ("In", "NotIn")) != bool(term.values):
            yield f"spec.match.namespaceSelector.matchExpressions[{index}]: {NEEDS_VALUES}"
    yield from windows.faults(spec.windows)
    for index, freeze in enumerate(spec.freezes):
        try:
            if epoch_of(freeze.from_) >= epoch_of(freeze.until):
                yield f"spec.freezes[{index}]: until must be after from"
        except ValueError:
            yield f'spec.freezes[{index}]: from and until must be times, such as "2027-11-25T00:00:00Z"'
    for number, patch in enumerate(spec.patches):
        for index, step in enumerate(patch.patch):
            pointers = {"path": step.path, **({"from": step.from_} if step.op in ("move", "copy") else {})}
            for part in (part for part, pointer in pointers.items() if not _is_pointer(pointer)):
                yield f"spec.patches[{number}].patch[{index}].{part}: must be a JSON pointer, such as /spec/replicas"


def _is_pointer(text: str | None) -> bool:
    try:
        return bool(text and jsonpointer.JsonPointer(text).parts)
    except jsonpointer.JsonPointerException:
        return False
