"""Reading the Operands of a file, and rendering them with no cluster."""

import base64
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import ValidationError

from outlast.api import labels
from outlast.api.base import NAME, explain
from outlast.api.errors import InvalidValues, OutlastError
from outlast.api.objects import Key, Obj, Ref, dig
from outlast.api.operand import OperandSpec, ValueSource
from outlast.api.template import TemplateSpec
from outlast.authoring.reading import display_name, read_documents
from outlast.cli import output
from outlast.manifests.normalising import normalised
from outlast.manifests.shapes import Misshapen
from outlast.rendering import offline
from outlast.rendering.hardening.checksums import data_digest, stamp_checksums
from outlast.rendering.hardening.harden import harden
from outlast.rendering.request import Rendering, Request, SourcedValue
from outlast.sandbox.pool import Sandbox

NAME_RULE = "up to 63 lower-case letters, digits and dashes"


@dataclass(frozen=True)
class Draft:
    """An Operand that is on no cluster, with the Secrets and ConfigMaps that came with it."""

    key: Key
    spec: OperandSpec
    config: dict[Ref, Obj]
    generated: Mapping[str, str] = field(default_factory=dict, repr=False)  # values to reuse

    async def render(
        self, sandbox: Sandbox, template: TemplateSpec, version: str = offline.VERSION, apis: tuple[str, ...] = ()
    ) -> tuple[Rendering, list[Obj]]:
        """The rendering, and its objects as they would be applied."""
        if self.spec.package != template.package:
            raise OutlastError(f"{self.key} is of the package {self.spec.package}, the template of {template.package}")
        sourced = self.sourced()
        cluster = version, offline.apis(apis), None
        request = Request(self.key, self.spec, template, sourced, *cluster, self.generated, time.time())
        rendering = await sandbox.render(request)
        watched = {ref.id: data_digest(obj) for ref, obj in self.config.items() if _is_watched(obj)}
        return rendering, stamp_checksums(harden(rendering.objects, self.key, self.spec, template.version), watched)

    def sourced(self) -> tuple[SourcedValue, ...]:
        return tuple(map(self._read, self.spec.values_from))

    def _read(self, source: ValueSource) -> SourcedValue:
        if source.kind == "Operand":
            return self._stand_in(source)
        ref = Ref("", source.kind, self.key.namespace, source.name)
        if (obj := self.config.get(ref)) is None:
            raise InvalidValues(f"valuesFrom: {ref} is not in the Operand's file; add it there, after a line of ---")
        if not _is_watched(obj):
            raise InvalidValues(f'valuesFrom: {ref} needs the label {labels.WATCH}: "true"')
        if (text := dig(obj, "data", source.key)) is None:
            raise InvalidValues(f"valuesFrom: {ref} has no key {source.key}")
        try:
            secret = source.kind == "Secret"
            return SourcedValue(source.path, base64.b64decode(text).decode() if secret else text, secret)
        except ValueError:
            raise InvalidValues(f"valuesFrom: the key {source.key} of {ref} is not UTF-8 text") from None

    def _stand_in(self, source: ValueSource) -> SourcedValue:
        """An output, from a Secret or ConfigMap that is named like the other Operand; or else a placeholder."""
        for kind in ("Secret", "ConfigMap"):
            if dig(self.config.get(Ref("", kind, self.key.namespace, source.name)), "data", source.key) is not None:
                return self._read(source.model_copy(update={"kind": kind}))
        return SourcedValue(source.path, f"{source.name}-{source.key}", secret=False)


def _is_watched(obj: Obj) -> bool:
    return bool(dig(obj, "metadata", "labels", labels.WATCH) == "true")


def read_drafts(path: str, namespace: str | None, default_namespace: str = "default") -> list[Draft]:
    drafts = drafts_of(read_documents(path), display_name(path), namespace, default_namespace)
    for draft in drafts:
        if _holds_null(draft.spec.values):
            output.warn(f"{draft.key} has a null value, which `kubectl apply` drops unless it is given --server-side")
    return drafts


def _holds_null(value: object) -> bool:
    """Whether kubectl would drop a null from these values. It sends lists whole, so those are not searched."""
    return value is None or (isinstance(value, dict) and any(map(_holds_null, value.values())))


def drafts_of(documents: list[Obj], name: str, namespace: str | None, default_namespace: str) -> list[Draft]:
    """The Operands among the documents of the file `name`."""
    config, operands = {}, []
    for document in documents:
        if (kind := document.get("kind")) not in ("Operand", "Secret", "ConfigMap"):
            continue
        try:
            obj = normalised(document)[0]
        except Misshapen as error:
            raise OutlastError(f"{name}: {kind}: {error}") from None
        key = Key(obj["metadata"].get("namespace") or namespace or default_namespace, obj["metadata"]["name"])
        if kind == "Operand":
            _restore_nulls(obj, document)
            operands.append((key, _spec(obj, key, namespace, name)))
        else:
            config[Ref("", kind, *key)] = obj
    if not operands:
        kinds = ", ".join(sorted({str(document["kind"]) for document in documents if "kind" in document}))
        raise OutlastError(f"{name} holds no Operand" + (f", only: {kinds}" if kinds else ""))
    return [Draft(key, spec, config) for key, spec in operands]


def _restore_nulls(operand: Obj, written: Obj) -> None:
    """The API server drops the nulls of an Operand, except within its free-form values and those of its patches."""
    if dig(operand, "spec", "values") is not None:
        operand["spec"]["values"] = written["spec"]["values"]
    with suppress(KeyError, TypeError):  # no patches, or malformed ones, which the model then names
        for patch, as_written in zip(operand["spec"]["patches"], written["spec"]["patches"], strict=True):
            for operation, original in zip(patch["patch"], as_written["patch"], strict=True):
                if "value" in operation:
                    operation["value"] = original["value"]


def is_name(text: str, *, dots: bool = False) -> bool:
    """Whether this can name a package or a namespace or, with `dots`, an Operand."""
    return len(text) <= 63 and all(re.fullmatch(NAME, word) for word in (text.split(".") if dots else [text]))


def _spec(operand: Obj, key: Key, namespace: str | None, file: str) -> OperandSpec:
    if operand["apiVersion"] != labels.API_VERSION:
        raise OutlastError(f"{file}: apiVersion: expected {labels.API_VERSION}, got {operand['apiVersion']}")
    if namespace not in (None, key.namespace):
        raise OutlastError(f"{file}: the Operand is in the namespace {key.namespace}, but -n says {namespace}")
    for what, text in (("name", key.name), ("namespace", key.namespace)):
        if not is_name(text, dots=what == "name"):
            raise OutlastError(f"{file}: the {what} {text!r} must be {NAME_RULE}")
    try:
        return OperandSpec.model_validate(operand.get("spec"), by_name=False)
    except ValidationError as error:
        raise OutlastError(f"{file}: {explain(error)}") from None
