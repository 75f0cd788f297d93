"""Finding the resource that a command names: NAME, or KIND/NAME as in template/greeter-1.3.0."""

import logging
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import click

from outlast.api.errors import OutlastError
from outlast.api.objects import Key, Obj
from outlast.api.spelling import did_you_mean
from outlast.cli.options import CONNECTION, Cluster
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import OPERANDS, POLICIES, SOURCES, TEMPLATES, Resource

T = TypeVar("T")

_WORDS = {
    OPERANDS: ("operand", "operands", "opd"),
    TEMPLATES: ("template", "templates", "operandtemplate", "operandtemplates", "opt"),
    SOURCES: ("source", "sources", "templatesource", "templatesources", "tsrc"),
    POLICIES: ("policy", "policies", "operandpolicy", "operandpolicies", "opp"),
}


@dataclass(frozen=True)
class Target:
    resource: Resource
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.resource.kind} {f'{self.namespace}/' if self.namespace else ''}{self.name}"

    @property
    def short(self) -> str:
        """As kubectl names what it has changed."""
        return f"{self.resource.kind.lower()}/{self.name}"


def parse_target(text: str, namespace: str, accepted: Sequence[Resource] = (OPERANDS,)) -> Target:
    """Read NAME or KIND/NAME, which may be what `kubectl get -o name` prints. Only the `accepted` kinds will do."""
    kind, slash, name = text.rpartition("/")
    word = kind.lower().partition(".")[0] if slash else "operand"
    resource = next((resource for resource in accepted if word in _WORDS[resource]), None)
    if resource is None or not name:
        forms = " or ".join("NAME" if r == OPERANDS else f"{_WORDS[r][0]}/NAME" for r in accepted)
        raise OutlastError(f'expected {forms}, got "{text}"; give a namespace with -n')
    return Target(resource, namespace if resource.namespaced else "", name)


async def installed(call: Awaitable[T]) -> T:
    """Make a call on one of outlast's kinds, and explain the bare 404 of a cluster that lacks them."""
    try:
        return await call
    except ApiError as error:
        if error.unserved:
            raise OutlastError("this cluster has no outlast CRDs; run `outlast install`") from error
        raise


async def fetch(api: Api, target: Target) -> Obj:
    found = await installed(api.get(target.resource, target.namespace, target.name))
    if found is None:
        raise OutlastError(f"there is no {target}{await _suggestion(api, target)}")
    return found


async def select(
    api: Api, cluster: Cluster, names: Sequence[str], everything: bool, accepted: Sequence[Resource]
) -> list[tuple[Target, Obj]]:
    """Fetch all that NAME... or --all names, so that a command changes nothing if one of them is missing."""
    if everything:
        found = await installed(api.list(OPERANDS, cluster.scope_in(api) or ""))
        return [(Target(OPERANDS, obj["metadata"]["namespace"], obj["metadata"]["name"]), obj) for obj in found]
    targets = [parse_target(name, cluster.namespace_in(api), accepted) for name in names]
    return [(target, await fetch(api, target)) for target in targets]


def require_names_or_all(cluster: Cluster, names: Sequence[str], everything: bool) -> None:
    if bool(names) == everything:
        raise click.UsageError("give either NAME or --all")
    if names and cluster.all_namespaces:
        raise click.UsageError("-A goes with --all; give the namespace of NAME with -n")


def hint_at(wanted: Key, known: Sequence[Key]) -> str:
    """The end of a message that says there is no such thing: its namespace, or else a name that is near."""
    if elsewhere := next((key for key in known if key.name == wanted.name), None):
        return f"; try -n {elsewhere.namespace}"
    return did_you_mean(wanted.name, [key.name for key in known if key.namespace == wanted.namespace])


async def _suggestion(api: Api, target: Target) -> str:
    try:
        beside = await api.list(target.resource, target.namespace, metadata_only=True)
        if close := did_you_mean(target.name, [obj["metadata"]["name"] for obj in beside]):
            return close
        elsewhere = await api.list(target.resource, fields=f"metadata.name={target.name}", metadata_only=True)
    except ApiError:
        return ""
    return "".join(f"; try -n {obj['metadata']['namespace']}" for obj in elsewhere[:1])


def complete_operands(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    cluster = Cluster(**{name: ctx.params[name] for name in ("namespace", *CONNECTION) if ctx.params.get(name)})
    logging.disable()  # whatever is printed lands in the middle of the user's line
    try:
        found = cluster.run(lambda api: api.list(OPERANDS, cluster.namespace_in(api), metadata_only=True))
    except OutlastError:
        return []
    return [name for obj in found if (name := obj["metadata"]["name"]).startswith(incomplete)]
