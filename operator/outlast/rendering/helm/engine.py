"""From a chart and its values to objects, with the random values that the Operand already has."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

from outlast.api import labels
from outlast.api.errors import InvalidValues, RenderFailed
from outlast.api.objects import Obj, Ref, dig, digest
from outlast.rendering.helm import failures, keeping, tenants
from outlast.rendering.helm.chart import Chart
from outlast.rendering.helm.hooks import HOOK
from outlast.rendering.helm.output import Manifest
from outlast.rendering.helm.runs import Helm, HelmFailed
from outlast.rendering.helm.session import Session
from outlast.rendering.jinja.pieces import Place
from outlast.rendering.request import Memory

RESOURCE_POLICY = "helm.sh/resource-policy"


@dataclass(frozen=True)
class Punctuation:
    """The names of a tenant's values that hold YAML punctuation.

    `values_with` gives the chart's values with a harmless text in place of that punctuation.
    """

    names: list[str]
    values_with: Callable[[str], Obj]


@dataclass(frozen=True)
class Output:
    objects: list[tuple[Place, Obj]] = field(repr=False)  # hooks too
    memory: Memory = field(repr=False)
    secrets: list[str] = field(repr=False)
    holders: set[int]  # the index of each Secret with a random value in it

    def without(self, is_unwanted: Callable[[Obj], bool]) -> "Output":
        kept = [index for index, (_, obj) in enumerate(self.objects) if not is_unwanted(obj)]
        holders = {new for new, old in enumerate(kept) if old in self.holders}
        return replace(self, objects=[self.objects[index] for index in kept], holders=holders)


def render_chart(chart: Chart, helm: Helm, values: Obj, inputs: Obj, punctuation: Punctuation | None) -> Output:
    """Run Helm, and put back the random values that the Operand already has.

    `inputs` are from `Request.inputs()`. Raises InvalidValues or RenderFailed, not yet redacted.
    """
    release = inputs["release"]
    session = Session(chart, helm, values, release["upgrade"])

    def live(obj: Obj) -> Obj | None:
        namespace = dig(obj, "metadata", "namespace") or inputs["namespace"]
        names = obj.get("apiVersion"), obj.get("kind"), namespace, dig(obj, "metadata", "name")
        is_shelved = Ref("", *map(str, names[1:])).id in release["shelved"]
        return helm.live(*map(str, names)) if release["inherit"] or is_shelved else None

    try:
        if punctuation:
            _check(session, values, punctuation)
        if session.is_random:
            inherit = live if release["inherit"] or release["shelved"] else None
            kept = keeping.keep(session.renders(), release["memory"], inherit, inputs["now"])
        else:
            kept = keeping.Kept(session.real, {}, [], set())
    except HelmFailed as error:
        raise failures.explained(str(error)) from None
    indexes = _wanted(chart, kept.manifests)
    placed = [_placed(chart, kept.manifests[index]) for index in indexes]
    return Output(placed, kept.memory, kept.secrets, {at for at, index in enumerate(indexes) if index in kept.holders})


def _check(session: Session, values: Obj, punctuation: Punctuation) -> None:
    safe = punctuation.values_with(tenants.STAND_IN)
    if safe == values:
        return
    if tenants.opened_actions(values) > tenants.opened_actions(safe):
        raise tenants.refusal(punctuation.names, "text into code")
    try:
        real = session.steady()
    except (HelmFailed, RenderFailed) as error:
        refused = isinstance(error, HelmFailed) and isinstance(failures.explained(str(error)), InvalidValues)
        if refused or _compared(session, safe, pinned=False) is None:
            raise
        raise tenants.refusal(punctuation.names, "valid YAML into invalid") from None
    pinned = session.pinned is not None
    if (model := _compared(session, safe, pinned=pinned)) is None:
        raise tenants.refusal(punctuation.names, "whether the chart renders")
    other = cache(lambda: _compared(session, punctuation.values_with(tenants.OTHER_STAND_IN), pinned=pinned) or [])
    if changed := tenants.difference(real, model, other):
        raise tenants.refusal(punctuation.names, changed)


def _compared(session: Session, values: Obj, *, pinned: bool) -> list[Manifest] | None:
    try:
        return session.with_values(values, pinned=pinned)
    except HelmFailed:
        return None


def _wanted(chart: Chart, manifests: list[Manifest]) -> list[int]:
    """The indexes of the manifests that are left once repeats are dropped.

    Subcharts often bring the same CRD. As in Helm, a template's wins over crds/, and there the first one.
    """
    chosen: dict[object, int] = {}
    in_crds = [chart.is_crd_file(each.source) for each in manifests]
    for index in sorted(range(len(manifests)), key=in_crds.__getitem__):
        each = manifests[index]
        key = str(each.obj.get("apiVersion")), each.identity
        is_hook = not in_crds[index] and dig(each.obj, "metadata", "annotations", HOOK) is not None
        is_repeat = key in chosen and (in_crds[index] or manifests[chosen[key]].obj == each.obj)
        if is_hook or not is_repeat:
            chosen[index if is_hook or key in chosen else key] = index
    return sorted(chosen.values())


def _placed(chart: Chart, manifest: Manifest) -> tuple[Place, Obj]:
    """An object with its file and line. crds/, `resource-policy: keep` and `generateName` are put in our terms."""
    obj, place = manifest.obj, chart.place(manifest.source, manifest.obj.get("kind"))
    metadata = obj.get("metadata")
    if not isinstance(metadata, dict) or not isinstance(annotations := metadata.get("annotations") or {}, dict):
        return place, obj
    if chart.is_crd_file(manifest.source):
        annotations = {key: value for key, value in annotations.items() if key != HOOK} | {labels.KEEP: "true"}
    elif str(annotations.get(RESOURCE_POLICY)).strip().lower() == "keep":
        annotations = annotations | {labels.KEEP: "true"}
    if not metadata.get("name") and isinstance(prefix := metadata.get("generateName"), str):
        metadata = {key: value for key, value in metadata.items() if key != "generateName"}
        metadata["name"] = prefix[:58] + digest([manifest.source, annotations.get(HOOK)])[:5]
    return place, obj | {"metadata": metadata | ({"annotations": annotations} if annotations else {})}
