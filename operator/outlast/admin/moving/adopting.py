"""The steps of `outlast adopt`. Each can be repeated, and Helm keeps the release until the Operand is Ready.

Until the last step the Operand has `deletionPolicy: Orphan`, so that deleting one that failed harms nothing.
"""

import base64
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from outlast.admin.census import Subject, open_site, unless
from outlast.admin.diff import Preview, preview
from outlast.admin.moving import releases, rights
from outlast.admin.moving.releases import HelmRelease
from outlast.api import labels
from outlast.api.errors import OutlastError
from outlast.api.objects import (
    CRD,
    Key,
    Obj,
    Ref,
    annotation,
    condition_of,
    dig,
    helm_release_of,
    key_of,
    label,
    owner_of,
    ref_of,
)
from outlast.api.operand import OperandSpec
from outlast.api.template import TemplateSpec
from outlast.authoring.folder import template_object
from outlast.decisions.adoption.guards import is_vouched
from outlast.decisions.adoption.leave import confirmation_in, stamp_of
from outlast.decisions.takeover import Deliverer, deliverer_of
from outlast.kube.client import Api
from outlast.kube.resources import OPERANDS, SECRETS, WORKLOADS, Resource
from outlast.lifecycle.surroundings import Surroundings
from outlast.manifests.files import dump
from outlast.rendering.helm.hooks import is_hook
from outlast.sandbox.pool import Sandbox

VALUES_KEY = "values.yaml"
Found = dict[Ref, tuple[Resource, Obj]]


@dataclass(frozen=True)
class Draft:
    """The Operand that an adoption creates, and the Secret with its values."""

    operand: Obj = field(repr=False)
    secret: Obj | None = field(repr=False)


@dataclass(frozen=True)
class Plan:
    """What an adoption would do."""

    preview: Preview
    taken: list[Obj] = field(repr=False)  # the live objects that would become the Operand's
    to_offer: Found = field(repr=False)  # those that first need the annotation outlast.dev/adoptable-by
    to_grant: list[Resource]  # kinds that the operator may not yet manage
    left_behind: list[Ref]  # objects of the release that the template does not render


def draft(key: Key, template: TemplateSpec, release: HelmRelease | None, values: Obj, *, inline: bool) -> Draft:
    spec: Obj = {"package": template.package, "version": template.version, "adopt": True, "deletionPolicy": "Orphan"}
    secret = None
    if values and inline:
        spec["values"] = values
    elif values:
        name, marks = f"{key.name}-outlast-values", {labels.WATCH: "true", labels.VALUES_OF: key.name}
        spec["valuesFrom"] = [{"kind": "Secret", "name": name, "key": VALUES_KEY, "path": "."}]
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": key.namespace, "labels": marks},
            "data": {VALUES_KEY: base64.b64encode(dump(values).encode()).decode()},
        }
    metadata = {**key._asdict(), "annotations": {labels.ADOPTING: str(release.revision) if release else ""}}
    return Draft({"apiVersion": labels.API_VERSION, "kind": "Operand", "metadata": metadata, "spec": spec}, secret)


async def find(api: Api, manifests: Iterable[Obj], home: str) -> Found:
    """The live counterparts of manifests, which may leave their namespace out as a chart's do."""
    found: Found = {}
    for manifest in manifests:
        metadata = manifest["metadata"]
        resource = await api.discovery.any_version(manifest["apiVersion"], manifest["kind"])
        if resource and (live := await api.get(resource, metadata.get("namespace") or home, str(metadata["name"]))):
            found[ref_of(live)] = resource, live
    return found


async def workloads_named(api: Api, key: Key) -> list[Obj]:
    """The workloads that a chart would have made for a release of this name, whoever applied them."""
    selector = f"app.kubernetes.io/instance={key.name}"
    return [obj for resource in WORKLOADS for obj in await api.list(resource, key.namespace, labels=selector)]


async def active_deliverer(api: Api, live: Iterable[Obj]) -> Deliverer | None:
    """The Flux or Argo CD resource that has marked one of these objects, unless it is known to be gone."""
    for deliverer in sorted(set(filter(None, map(deliverer_of, live)))):
        resource = await api.discovery.any_version(deliverer.api_version, deliverer.kind)
        if resource is None or not deliverer.name:  # it may run in another cluster
            return deliverer
        named = api.list(resource, deliverer.namespace, fields=f"metadata.name={deliverer.name}", metadata_only=True)
        if await unless(403, named) != []:
            return deliverer
    return None


class _AsPrepared(Surroundings):
    """The cluster as it will be once the Secret is made and the objects are offered."""

    def __init__(self, api: Api, secret: Obj | None, only: Found | None) -> None:
        super().__init__(api)
        self._secret, self._only = secret, only

    async def config(self, ref: Ref) -> Obj | None:
        return self._secret if self._secret and ref == ref_of(self._secret) else await super().config(ref)

    def is_offered(self, live: Obj) -> bool:
        if owner_of(live) or helm_release_of(live):
            return False
        # Helm marks neither what it installs from crds/ nor what its hooks leave.
        return self._only is None or ref_of(live) in self._only or ref_of(live).group_kind == CRD


async def plan(
    api: Api, sandbox: Sandbox, subject: Subject, wanted: Draft, template: TemplateSpec, release: HelmRelease | None
) -> Plan:
    """Plan an adoption, and write nothing. Raises what the operator would report, such as an OwnershipConflict."""
    key, home = subject.key, subject.key.namespace
    old = await api.get(SECRETS, *key_of(wanted.secret)) if wanted.secret else None
    if old and label(old, labels.VALUES_OF) != key.name:
        raise OutlastError(f"{ref_of(old)} exists already, so the values cannot go there; use --inline-values")
    installed = await find(api, release.objects, home) if release else {}
    remains = await find(api, release.hooks, home) if release else {}
    remains = {ref: found for ref, found in remains.items() if is_hook(found[1])}
    around = _AsPrepared(api, wanted.secret, installed | remains if release else None)
    site = replace(await open_site(api, subject), spec=OperandSpec.stored(wanted.operand["spec"]), around=around)
    seen = await preview(site, subject.operand, sandbox, template_object(template))

    taken = await find(api, (each.before for each in seen.differences if each.before and each.action != "hook"), home)
    for ref, (_, live) in taken.items():
        other = helm_release_of(live)
        rival = await unless(403, releases.read(api, other)) if other and other != key else None
        if rival:
            raise OutlastError(f"{ref} belongs to the Helm release {other}; an Operand takes its release's name")
    unvouched = {
        ref: (resource, live)
        for ref, (resource, live) in (taken | remains).items()
        if ref.namespace != home or not is_vouched(resource.group, resource.plural)
    }
    # Whatever is rendered and not yet ours is among the differences.
    foreign = [ref for ref, (_, live) in installed.items() if not owner_of(live)]
    return Plan(
        seen,
        [live for _, live in taken.values()],
        {ref: found for ref, found in unvouched.items() if around.is_offered(found[1])},
        await rights.lacking(api, (resource for resource, _ in (taken | remains).values())),
        [ref for ref in foreign if ref not in {each.ref for each in seen.differences}],
    )


async def begin(api: Api, wanted: Draft, plan: Plan, existing: Obj | None) -> Obj:
    """Grant the kinds, offer the objects and store the values. Then create the Operand, unless it exists."""
    await rights.grant(api, wanted.operand["spec"]["package"], plan.to_grant)
    offer = {"metadata": {"annotations": {labels.ADOPTABLE_BY: str(key_of(wanted.operand))}}}
    for resource, live in plan.to_offer.values():
        await api.patch(resource, *key_of(live), offer)
    if wanted.secret:
        await api.apply(SECRETS, wanted.secret, manager="kubectl")  # the user edits it from now on
    return existing or await api.create(OPERANDS, wanted.operand)


async def confirm_if_asked(api: Api, planned: Obj) -> None:
    """Say that what the Operand would adopt is meant, unless someone has changed it since the plan was shown."""
    live = await api.get(OPERANDS, *key_of(planned))
    if live is None or stamp_of(live) != stamp_of(planned):
        return
    if value := confirmation_in(dig(condition_of(live, "Ready"), "message") or ""):
        asked = {labels.CONFIRM_ADOPT: value}
        metadata = {"resourceVersion": live["metadata"]["resourceVersion"], "annotations": asked}
        await api.patch(OPERANDS, *key_of(live), {"metadata": metadata})


def refuse_if_upgraded_since(operand: Obj, release: HelmRelease | None) -> None:
    begun = annotation(operand, labels.ADOPTING)
    if release and begun and begun != str(release.revision):
        raise OutlastError(
            f"the Helm release {release.key} has changed since its adoption began, from revision {begun} to "
            f"{release.revision}. Delete the Operand, which has deletionPolicy Orphan, and run this again"
        )


async def finish(api: Api, operand: Obj) -> None:
    """For an Operand that is Ready: make Helm forget the release, and let a deletion tear down from now on."""
    key = key_of(operand)
    refuse_if_upgraded_since(operand, release := await releases.read(api, key))
    installed = await find(api, release.objects, key.namespace) if release else {}
    if installed and not any(owner_of(live) == key for _, live in installed.values()):
        raise OutlastError(f"Operand {key} has none of the objects of the Helm release, so Helm keeps that")
    await releases.forget(api, key)
    if annotation(operand, labels.ADOPTING) is not None:
        metadata = {"uid": operand["metadata"]["uid"], "annotations": {labels.ADOPTING: None}}
        await api.patch(OPERANDS, *key, {"metadata": metadata, "spec": {"deletionPolicy": None}})
