"""The dry runs that ask the API server what it would make of an update, and of a fresh install."""

from dataclasses import dataclass

from outlast.api.labels import MANAGER
from outlast.api.objects import Obj, key_of
from outlast.decisions.updates import twins
from outlast.decisions.updates.extras import authored
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource
from outlast.lifecycle.objects.refusals import refused_fields

# No object has this version, so an apply that carries it can create but never update.
ONLY_CREATE = {"resourceVersion": "1"}


@dataclass(frozen=True)
class Fresh:
    """It has neither where there can be no twin: a quota is used up, say, or the kind fixes the name, as a CRD does."""

    obj: Obj | None
    invalid: ApiError | None = None  # why the manifest would be refused on a first install too


@dataclass(frozen=True)
class Trials:
    """Each gives the object as the server would store it, or raises ApiError. None changes anything."""

    api: Api
    resource: Resource
    live: Obj

    async def apply(self, manifest: Obj) -> Obj:
        metadata = {**manifest["metadata"], "uid": self.live["metadata"]["uid"]}
        return await self.api.apply(self.resource, {**manifest, "metadata": metadata}, dry_run=True)

    async def become(self, target: Obj) -> Obj:
        """An update to exactly this content. It stands for taking over fields and then applying, since one dry run
        cannot build on another."""
        parts = {*target, *self.live} - {"apiVersion", "kind", "metadata", "status"}
        patch = [{"op": "add", "path": f"/{name}", "value": target.get(name)} for name in sorted(parts)]
        for name in ("labels", "annotations", "finalizers"):
            patch.append({"op": "add", "path": f"/metadata/{name}", "value": target["metadata"].get(name)})
        params = {"fieldManager": MANAGER, "dryRun": "All", "fieldValidation": "Strict"}
        headers = {"Content-Type": "application/json-patch+json"}
        return await self.api.request("PATCH", self.resource.path(*key_of(self.live)), params, patch, headers)

    async def create(self, manifest: Obj) -> Fresh:
        """Find what a fresh install would get, by creating a twin of another name."""
        name, twin = manifest["metadata"]["name"], twins.twin_of(authored(manifest), self.live)
        twin["metadata"].update(ONLY_CREATE)
        try:
            return Fresh(twins.renamed(await self.api.apply(self.resource, twin, dry_run=True), name))
        except ApiError as error:
            # A webhook may refuse a second such object with any code, which must not hold up the real one.
            if error.transient and not error.conflict and "webhook" not in str(error):
                raise
            fields = refused_fields(error)
            if not fields or "metadata.name" in str(error) or "<nil>" in fields:  # <nil> is a rule on the whole object
                return Fresh(None)
            message = str(error).replace(twins.name_for(name), name)
            return Fresh(None, ApiError(error.code, message, {"details": error.details}))
