"""The kinds that a cluster serves, as its OpenAPI describes them."""

from outlast.api.objects import Obj, dig, group_of
from outlast.api.spelling import did_you_mean
from outlast.authoring.lint import builtin
from outlast.authoring.lint.fields import Description, Missing
from outlast.kube.client import Api
from outlast.kube.errors import ApiError


class Served:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._schemas: dict[str, Obj] = {}

    async def describe(self, api_version: str, kind: str) -> Description | Missing:
        survey, group = await self._api.discovery.survey(), group_of(api_version)
        if (api_version, kind) not in survey.resources and api_version not in survey.failed:
            problem = f"the cluster does not serve {kind} in {api_version}"
            if other := survey.preferred.get((group, kind)):
                return Missing("apiVersion", "error", f"{problem}; use {other.api_version}")
            if isinstance(offline := builtin.describe(api_version, kind), Missing) and offline.level == "error":
                return offline
            if advice := did_you_mean(kind, [name for version, name in survey.resources if version == api_version]):
                return Missing("kind", "error", problem + advice)
            if builtin.is_built_in(group):
                return Missing("apiVersion", "error", problem)
            return Missing("apiVersion", "warning", f"{problem}; an Operand waits until its CRD is installed")
        schemas = await self._of(api_version)
        wanted = {"group": group, "version": api_version.rpartition("/")[2], "kind": kind}
        for schema in schemas.values():
            if wanted in schema.get("x-kubernetes-group-version-kind", ()):
                return Description(schema, lambda target: schemas.get(target.rpartition("/")[2], {}))
        return Missing("kind", "note", f"not checked, since the cluster does not describe {kind}")

    async def _of(self, api_version: str) -> Obj:
        if api_version not in self._schemas:
            path = f"/openapi/v3/{'apis' if group_of(api_version) else 'api'}/{api_version}"
            try:
                document = await self._api.request("GET", path)
            except ApiError as error:
                if error.code not in (404, 503):  # an extension's server need not describe itself, or be up
                    raise
                document = {}
            self._schemas[api_version] = dig(document, "components", "schemas") or {}
        return self._schemas[api_version]
