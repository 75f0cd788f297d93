"""What goes into a render, and what comes out. The operator imports this, so it stays light."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from outlast.api.objects import GroupKind, Key, Obj

if TYPE_CHECKING:  # a sandbox worker that only renders does without pydantic's 10 MiB
    from outlast.api.operand import OperandSpec
    from outlast.api.rules import ConditionRule
    from outlast.api.template import TemplateSpec

Path = tuple[str | int, ...]  # the keys and indexes that lead to a value


@dataclass(frozen=True)
class SourcedValue:
    """One entry of `valuesFrom`, read."""

    path: str
    text: str = field(repr=False)
    secret: bool


@dataclass(frozen=True)
class Request:
    key: Key
    spec: OperandSpec
    template: TemplateSpec
    sourced: tuple[SourcedValue, ...]
    cluster_version: str
    cluster_apis: frozenset[str]  # "apps/v1" and "apps/v1/Deployment"
    scopes: Mapping[GroupKind, bool] | None  # True for a namespaced kind; None offline
    generated: Mapping[str, str] = field(repr=False)  # values to reuse
    now: float

    def inputs(self) -> Obj:
        """What differs from one Operand to the next, as plain data."""
        return {
            "namespace": self.key.namespace,
            "name": self.key.name,
            "values": self.spec.values,
            "patches": [patch.wire() for patch in self.spec.patches],
            "sourced": [[value.path, value.text, value.secret] for value in self.sourced],
            "generated": dict(self.generated),
            "now": self.now,
        }

    def cluster(self) -> Obj:
        """What all Operands share, as plain data."""
        scopes = None if self.scopes is None else [[*kind, namespaced] for kind, namespaced in self.scopes.items()]
        return {"version": self.cluster_version, "apis": sorted(self.cluster_apis), "scopes": scopes}


@dataclass(frozen=True)
class Rendering:
    objects: list[Obj] = field(repr=False)  # as authored and patched, not yet hardened
    generated: dict[str, str] = field(repr=False)  # every value in use, reused or new
    rules: list[ConditionRule]  # the template's, with target names rendered
    origins: dict[str, str]  # Ref.id -> "file:line"
    sensitive: list[str] = field(repr=False)  # texts that no message may show
    warnings: tuple[str, ...] = field(default=(), kw_only=True)  # of old names and deprecated values in use

    @classmethod
    def of(cls, template: TemplateSpec, result: Obj) -> Rendering:
        """From the plain data that the engine returns."""
        rules = [
            rule.model_copy(update={"target": rule.target.model_copy(update={"name": name})})
            for rule, name in zip(template.condition_rules, result["targets"], strict=True)
        ]
        parts = result["objects"], result["generated"], rules, result["origins"], result["sensitive"]
        return cls(*parts, warnings=tuple(result.get("warnings", ())))
