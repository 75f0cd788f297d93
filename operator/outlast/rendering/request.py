"""What goes into a render, and what comes out. The operator imports this, so it stays light."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import orjson

from outlast.api import limits
from outlast.api.errors import InvalidValues
from outlast.api.objects import GroupKind, Key, Obj
from outlast.rendering.helm.hooks import Hook, in_running_order
from outlast.rendering.helm.runs import Kind

if TYPE_CHECKING:  # a sandbox worker that only renders does without pydantic's 10 MiB
    from outlast.api.operand import OperandSpec
    from outlast.api.rules import ConditionRule
    from outlast.api.template import TemplateSpec

Memory = dict[str, list[list[str]]]  # for each field of a chart with random text: [text, shape, context] of each piece
Path = tuple[str | int, ...]  # the keys and indexes that lead to a value


@dataclass(frozen=True)
class SourcedValue:
    """One entry of `valuesFrom`, read."""

    path: str
    text: str = field(repr=False)
    secret: bool


@dataclass(frozen=True)
class Release:
    """What a chart's render must know of the Operand's past."""

    upgrade: bool = False  # .Release.IsUpgrade
    memory: Memory = field(default_factory=dict, repr=False)  # the random values to keep
    inherit: bool = False  # take those that the memory lacks from the live objects
    attempt: str = ""  # names all the inputs; a render that ran away is not repeated under the same name
    shelved: tuple[str, ...] = ()  # the Ref.id of each kept Secret that no revision has; if it returns, it inherits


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
    release: Release = field(default_factory=Release)
    kinds: Sequence[Kind] = ()  # all that the cluster serves, for a chart; none offline
    policies: Sequence[Obj] = ()  # the shapes of OperandPolicies, in order
    skips_broken_tests: bool = False  # leave out a chart's `test` hook that would otherwise fail the render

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
            **({"policies": list(self.policies)} if self.policies else {}),
            **({"release": vars(self.release)} if self.template.chart else {}),
            **({"skipsBrokenTests": True} if self.skips_broken_tests else {}),
        }

    def cluster(self) -> Obj:
        """What all Operands share, as plain data."""
        scopes = None if self.scopes is None else [[*kind, namespaced] for kind, namespaced in self.scopes.items()]
        kinds = list(map(list, self.kinds))
        return {"version": self.cluster_version, "apis": sorted(self.cluster_apis), "scopes": scopes, "kinds": kinds}


@dataclass(frozen=True)
class Rendering:
    objects: list[Obj] = field(repr=False)  # as authored and patched, not yet hardened
    generated: dict[str, str] = field(repr=False)  # every value in use, reused or new
    rules: list[ConditionRule]  # the template's, with target names rendered
    origins: dict[str, str]  # Ref.id -> "file:line"
    sensitive: list[str] = field(repr=False)  # texts that no message may show
    outputs: dict[str, Obj] = field(default_factory=dict, kw_only=True, repr=False)  # with their Jinja filled in
    warnings: tuple[str, ...] = field(default=(), kw_only=True)  # of old names and deprecated values in use
    hooks: tuple[Hook, ...] = field(default=(), kw_only=True)  # a chart's, in running order; not among the objects
    memory: Memory = field(default_factory=dict, kw_only=True, repr=False)  # a chart's random values
    size: int = field(default=0, kw_only=True, compare=False)  # as JSON, if it is large
    looked_up: tuple[str, ...] = field(default=(), kw_only=True)  # the watched Secrets that a wrapped chart found

    @classmethod
    def of(cls, template: TemplateSpec, result: Obj, size: int = 0) -> Rendering:
        """From the plain data that the engine returns."""
        rules = [
            rule.model_copy(update={"target": rule.target.model_copy(update={"name": name})})
            for rule, name in zip(template.condition_rules, result["targets"], strict=True)
        ]
        parts = result["objects"], result["generated"], rules, result["origins"], result["sensitive"]
        hooks = in_running_order([Hook.of(manifest, origin) for origin, manifest in result.get("hooks", ())])
        return cls(
            *parts,
            warnings=tuple(result.get("warnings", ())),
            hooks=hooks,
            outputs=result["outputs"],
            memory=result.get("memory", {}),
            size=size,
        )


def check_size(values: Obj) -> None:
    if len(orjson.dumps(values)) > limits.VALUES_BYTES:
        raise InvalidValues(f"values: larger than {limits.VALUES_BYTES // limits.KIB} KiB, with valuesFrom")
