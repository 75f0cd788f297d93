"""Granting the operator the kinds that an adoption brings, such as a chart's own custom resources."""

import asyncio
from collections.abc import Iterable

from outlast.admin.census import unless
from outlast.api import labels
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj
from outlast.installers import access
from outlast.kube.client import Api
from outlast.kube.resources import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, Resource

_REVIEWS = Resource("authorization.k8s.io", "v1", "subjectaccessreviews", "SubjectAccessReview", False)
_PATIENCE = 30.0  # for the controller that aggregates roles


def role_name(package: str) -> str:
    return f"outlast-kinds-{package}"


async def lacking(api: Api, kinds: Iterable[Resource]) -> list[Resource]:
    """The kinds that the installed operator may not manage. If that cannot be found out, the Operand will say."""
    unusual = sorted({kind for kind in kinds if kind.plural not in access.RENDERED.get(kind.group, ())})
    binding = await unless(403, api.get(CLUSTER_ROLE_BINDINGS, "", access.EXTRA)) if unusual else None
    account = next(iter((binding or {}).get("subjects") or ()), None)
    return [kind for kind in unusual if not await _may_manage(api, account, kind)] if account else []


async def _may_manage(api: Api, account: Obj, kind: Resource) -> bool:
    spec = {
        "user": f"system:serviceaccount:{account.get('namespace')}:{account['name']}",
        "resourceAttributes": {"group": kind.group, "resource": kind.plural, "verb": "patch"},
    }
    review = {"apiVersion": _REVIEWS.api_version, "kind": _REVIEWS.kind, "metadata": {}, "spec": spec}
    answer = await unless(403, api.create(_REVIEWS, review))
    return answer is None or bool(answer["status"].get("allowed"))


async def grant(api: Api, package: str, kinds: list[Resource]) -> None:
    """Add the kinds to the package's ClusterRole, and wait until the operator has the rights."""
    if not kinds:
        return
    name = role_name(package)
    held = (await api.get(CLUSTER_ROLES, "", name) or {}).get("rules") or []
    new = [rule for kind in kinds if (rule := access.rule(kind.group, (kind.plural,), access.MANAGE)) not in held]
    await api.apply(CLUSTER_ROLES, access.cluster_role(name, {labels.AGGREGATE: "true"}, rules=held + new))
    try:
        async with asyncio.timeout(_PATIENCE):
            while await lacking(api, kinds):
                await asyncio.sleep(0.2)
    except TimeoutError:
        raise OutlastError(f"ClusterRole {name} has not reached {access.EXTRA} yet; run this again") from None
