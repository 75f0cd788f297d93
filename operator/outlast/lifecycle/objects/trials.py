"""The dry runs that ask the API server what it would make of an update, and of a fresh install."""

from dataclasses import dataclass

from outlast.api.labels import MANAGER
from outlast.api.objects import Obj, key_of
from outlast.decisions.updates import twins
from outlast.decisions.updates.extras import authored
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource

# No object has this version, so an apply that carries it can create but never update.
ONLY_CREATE = {"resourceVersion": "1"}


@dataclass(frozen=True)
class Trials:
    """Each returns the object as the server would store it, or raises ApiError. None changes anything."""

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

    async def create(self, manifest: Obj) -> Obj:
        """What a fresh install would get, found by creating a twin of another name."""
        name, twin = manifest["metadata"]["name"], twins.twin_of(authored(manifest), self.live)
        twin["metadata"].update(ONLY_CREATE)
        try:
            return twins.renamed(await self.api.apply(self.resource, twin, dry_run=True), name)
        except ApiError as error:
            message = str(error).replace(twins.name_for(name), name)
            raise ApiError(error.code, message, {"details": error.details}) from None

    async def create_if_allowed(self, manifest: Obj) -> Obj | None:
        """None where there can be no twin: a quota is used up, say, or the kind fixes the name, as a CRD's does."""
        try:
            return await self.create(manifest)
        except ApiError as error:
            if error.transient:
                raise
            return None
