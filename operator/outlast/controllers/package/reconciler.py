"""The reconciler of OperandPackages. No Operand waits for it, so a cluster that lacks their CRD loses nothing else."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack

from outlast import __version__
from outlast.api import labels
from outlast.api.conditions import printable
from outlast.api.objects import Obj, dig, digest, is_terminating, key_of, label
from outlast.api.package import PackageSpec, PackageStatus
from outlast.controllers.catalog import Catalog
from outlast.controllers.package.deriving import INCOMPLETE, compile_all, describe
from outlast.controllers.status import write_status
from outlast.decisions.packages.admission import admission_objects, fingerprint, policy_names
from outlast.decisions.packages.terms import Terms, terms_of
from outlast.kube.client import Api
from outlast.kube.definitions import standing_crd
from outlast.kube.errors import ApiError
from outlast.kube.informer import Informer
from outlast.kube.resources import ADMISSION_BINDINGS, ADMISSION_POLICIES, PACKAGES, POLICIES, Resource
from outlast.sandbox.pool import Sandbox

_BETWEEN_WRITES = 0.5  # a source may publish hundreds of versions, and the API server compiles every policy anew
_LOOK_AGAIN = 5.0


class PackageReconciler:
    def __init__(self, api: Api, catalog: Catalog, sandbox: Sandbox, wake: Callable[[str], None]) -> None:
        self._api = api
        self._catalog = catalog
        self._sandbox = sandbox
        self._wake = wake
        self._packages = Informer(api, PACKAGES, self._on_package, keep=_without_spec)
        self._policies = Informer(api, POLICIES, self._on_policy, keep=_what_admission_needs)
        self._admission = {
            kind.kind: Informer(api, kind, self._on_admission, labels=labels.ADMISSION_SELECTOR, keep=_fingerprinted)
            for kind in (ADMISSION_BINDINGS, ADMISSION_POLICIES)
        }
        self._written: dict[str, float] = {}

    async def watch(self) -> None:
        """Keep the caches until cancelled."""
        async with AsyncExitStack() as watches:
            for informer in (self._packages, self._policies, *self._admission.values()):
                await watches.enter_async_context(informer)
            await asyncio.Event().wait()

    async def reconcile(self, package: str) -> float | None:
        if (pause := self._written.pop(package, 0) - time.monotonic()) > 0:
            self._written[package] = time.monotonic() + pause
            return pause
        if any([await _problem(informer) for informer in self._admission.values()]):
            return _LOOK_AGAIN
        if problem := await _problem(self._packages):
            # The garbage collector cannot see an owner go with its CRD.
            if problem.unserved and any(self._made_for(package)) and await self._is_uninstalled(PACKAGES):
                await self._prune(package, [])
            return _LOOK_AGAIN if self._catalog.templates(package) or self._packages.get("", package) else None
        problem = await _problem(self._policies)
        if problem and problem.code != 403 and not (problem.unserved and await self._is_uninstalled(POLICIES)):
            return _LOOK_AGAIN
        shown = self._packages.get("", package)
        if not self._catalog.templates(package) or (shown and is_terminating(shown)):
            await self._prune(package, [])
            if shown and not is_terminating(shown):
                await self._api.delete(PACKAGES, "", package, propagation="Background")
            return None
        terms = terms_of(package, () if problem and problem.unserved else self._policies)
        inputs = self._inputs(package, terms)
        if shown and dig(shown, "status", "digest") == self._digest(shown, inputs):
            return None
        try:
            return await self._update(package, terms, inputs)
        except ApiError as error:
            if error.code not in (403, 404, 405) or not await self._is_uninstalled(PACKAGES):
                raise
            await self._prune(package, [])
            return _LOOK_AGAIN
        finally:
            self._written[package] = time.monotonic() + _BETWEEN_WRITES

    async def _is_uninstalled(self, resource: Resource) -> bool:
        """Ask for the kind's CRD, since a proxy or a server that is starting answers 404 too."""
        return await standing_crd(self._api, resource) is None

    def _inputs(self, package: str, terms: Terms) -> str:
        releases = self._catalog.package(package).releases
        templates = [[self._catalog.template(package, each.name)["digest"], vars(each)] for each in releases]
        return digest([__version__, templates, vars(terms)])

    def _digest(self, shown: Obj, inputs: str) -> str:
        """A hash that changes whenever there is work, so that a restart fetches and compiles nothing."""
        metadata = shown["metadata"]
        made = sorted(obj["fingerprint"] for _, obj in self._made_for(metadata["name"]))
        return digest([inputs, metadata["uid"], metadata["generation"], made])

    async def _update(self, package: str, terms: Terms, inputs: str) -> float | None:
        live = await self._api.get(PACKAGES, "", package)
        before = None
        if live and dig(live, "status", "observedGeneration") == live["metadata"]["generation"]:  # nobody edited it
            before = PackageSpec.stored(live["spec"])
        spec = await describe(package, self._catalog, self._sandbox, before)
        compiled = await compile_all(spec, self._sandbox)
        live = await self._write(package, live, spec)
        status = compiled.status()
        wanted = admission_objects(live, spec, compiled.checks, terms)
        try:
            for obj in wanted:
                await self._ensure(obj)
        except ApiError as error:
            if error.code not in (413, 422):
                raise
            refusal = printable(f"the API server refused the admission policy: {error}")
            wanted, status = [], PackageStatus(checked="No", message=refusal)
        await self._prune(package, wanted)
        is_whole = all(each.omitted != INCOMPLETE for each in spec.versions)
        facts = {
            "observedGeneration": live["metadata"]["generation"],
            "digest": is_whole and self._digest(live, inputs),
        }
        written = status.wire() | {name: value for name, value in facts.items() if value}
        await self._packages.through(key_of(live), write_status(self._api, PACKAGES, live, written))
        return None if is_whole else 2 * _LOOK_AGAIN  # nothing watches the parts of a chart

    async def _write(self, package: str, live: Obj | None, spec: PackageSpec) -> Obj:
        if live and live["spec"] == spec.wire():
            return live
        new = {"apiVersion": labels.API_VERSION, "kind": PACKAGES.kind, "metadata": {"name": package}}
        write = self._api.replace if live else self._api.create
        return await self._packages.through(key_of(new), write(PACKAGES, {**(live or new), "spec": spec.wire()}))

    async def _ensure(self, obj: Obj) -> None:
        informer = self._admission[obj["kind"]]
        live = informer.get(*key_of(obj))
        if live is None:
            await informer.through(key_of(obj), self._api.apply(informer.resource, obj))
        elif live["fingerprint"] != fingerprint(obj):  # replaced whole, so that what others added goes too
            metadata = {**obj["metadata"], "resourceVersion": live["metadata"]["resourceVersion"]}
            await informer.through(key_of(obj), self._api.replace(informer.resource, {**obj, "metadata": metadata}))

    async def _prune(self, package: str, wanted: list[Obj]) -> None:
        names = {obj["metadata"]["name"] for obj in wanted}
        for informer, obj in list(self._made_for(package)):
            if obj["metadata"]["name"] not in names:
                await self._api.delete(informer.resource, *key_of(obj), propagation="Background")
                informer.discard(key_of(obj))

    def _made_for(self, package: str) -> Iterator[tuple[Informer, Obj]]:
        for informer in self._admission.values():
            for name in policy_names(package).values():
                if obj := informer.get("", name):
                    yield informer, obj

    def _on_package(self, old: Obj | None, new: Obj | None) -> None:
        self._wake(dig(new or old, "metadata", "name"))

    def _on_admission(self, old: Obj | None, new: Obj | None) -> None:
        if dig(old, "fingerprint") != dig(new, "fingerprint") and (package := label(new or old or {}, labels.PACKAGE)):
            self._wake(package)

    def _on_policy(self, old: Obj | None, new: Obj | None) -> None:
        for package in self._catalog.names() if dig(old, "spec") != dig(new, "spec") else ():
            self._wake(package)


async def _problem(informer: Informer) -> ApiError | None:
    """Why a cache is not current. The informer has logged it."""
    try:
        await informer.synced()
    except ApiError as error:
        return error
    return None


def _identity(obj: Obj) -> Obj:
    kept = ("name", "uid", "resourceVersion", "generation", "labels", "deletionTimestamp")
    return {"metadata": {field: obj["metadata"][field] for field in kept if field in obj["metadata"]}}


def _without_spec(package: Obj) -> Obj:
    return {**_identity(package), "status": package.get("status", {})}


def _fingerprinted(obj: Obj) -> Obj:
    return {**_identity(obj), "fingerprint": fingerprint(obj)}


def _what_admission_needs(policy: Obj) -> Obj:
    spec = policy.get("spec", {})
    return {**_identity(policy), "spec": {key: spec[key] for key in ("match", "values", "validation") if key in spec}}
