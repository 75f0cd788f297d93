"""kubectl's flags, and running a command against the cluster that they choose.

@click.command()
@namespaced                        # or @clustered, with no -n; or @across_namespaces, with -n and -A
@output_option()                   # gives `output`: None, "json" or "yaml"
def command(cluster: Cluster, output: str | None) -> None:
    cluster.run(lambda api: show(api, cluster.namespace_in(api)))
"""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import click

from outlast.cli.exits import Exit, Failure

if TYPE_CHECKING:
    from outlast.kube.access.credentials import Login
    from outlast.kube.client import Api

T = TypeVar("T")
Callback = Callable[..., Any]
Decorator = Callable[[Callback], Callback]


@dataclass(frozen=True)
class Cluster:
    """What kubectl's flags said."""

    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    all_namespaces: bool = False
    cluster_name: str | None = None
    user: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    as_uid: str | None = None

    @functools.cached_property
    def login(self) -> "Login":
        """Chosen once, so that a command stays with its cluster whatever happens to the kubeconfig meanwhile."""
        from outlast.kube.access.credentials import Login
        from outlast.kube.access.target import Choice, choose

        entries = self.kubeconfig, self.context, self.cluster_name, self.user
        return Login(choose(Choice(*entries, self.as_user, self.as_groups, self.as_uid)))

    def run(self, work: Callable[["Api"], Awaitable[T]]) -> T:
        """Connect, do the work, and give the API server's failures their exit codes."""
        import asyncio

        from outlast.kube.client import connect
        from outlast.kube.errors import ApiError, NoCredentials

        async def connected() -> T:
            async with connect(self.login) as api:
                return await work(api)

        try:
            return asyncio.run(connected())
        except NoCredentials as error:
            raise Failure(str(error), Exit.FORBIDDEN) from error
        except ApiError as error:
            if error.code == 401:
                raise Failure("the API server refused your credentials; log in again", Exit.FORBIDDEN) from error
            codes = {0: Exit.UNREACHABLE, 403: Exit.FORBIDDEN}
            raise Failure(str(error), codes.get(error.code, Exit.ERROR)) from error

    def namespace_in(self, api: "Api") -> str:
        """-n, or else the namespace of the kubeconfig's context."""
        return self.namespace or api.namespace

    def scope_in(self, api: "Api") -> str | None:
        """The namespace to look in, or None for all of them under -A."""
        return None if self.all_namespaces else self.namespace_in(api)


# The rarer flags are named in the help of their neighbours, so that they do not bury each command's own.
CONNECTION: dict[str, Decorator] = {
    "kubeconfig": click.option(
        "--kubeconfig",
        type=click.Path(),
        metavar="FILE",
        help="The kubeconfig. Default: $KUBECONFIG, or ~/.kube/config.",
    ),
    "context": click.option(
        "--context",
        metavar="NAME",
        help="The kubeconfig context. Default: the current one. --cluster and --user work too.",
    ),
    "cluster_name": click.option("--cluster", "cluster_name", hidden=True, help="The kubeconfig's cluster to use."),
    "user": click.option("--user", hidden=True, help="The kubeconfig's user to use."),
    "as_user": click.option("--as", "as_user", metavar="USER", help="Impersonate. --as-group and --as-uid work too."),
    "as_groups": click.option("--as-group", "as_groups", multiple=True, hidden=True, help="A group to impersonate."),
    "as_uid": click.option("--as-uid", hidden=True, help="The UID to impersonate."),
}
_NAMESPACE = click.option("-n", "--namespace", metavar="NAME", help="The namespace. Default: the context's.")
_ALL = click.option("-A", "--all-namespaces", is_flag=True, help="In every namespace.")


def _gathering(options: dict[str, Decorator]) -> Decorator:
    """A decorator that adds the options, and passes them as one argument, `cluster`."""

    def decorate(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def gathered(**arguments: Any) -> Any:
            cluster = Cluster(**{name: arguments.pop(name) for name in options})
            return callback(cluster=cluster, **arguments)

        decorated: Callback = gathered
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


clustered = _gathering(CONNECTION)
# For a command whose own --cluster says whether to use one at all. A --cluster NAME before the command is renamed.
maybe_clustered = _gathering(
    CONNECTION
    | {"cluster_name": click.option("--kube-cluster", "cluster_name", hidden=True, help="The kubeconfig's cluster.")}
    | {"context": click.option("--context", metavar="NAME", help="The kubeconfig context. Default: the current one.")}
)
namespaced = _gathering({"namespace": _NAMESPACE, **CONNECTION})
across_namespaces = _gathering({"namespace": _NAMESPACE, "all_namespaces": _ALL, **CONNECTION})

yes_option: Decorator = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")


def output_option(*more: str) -> Decorator:
    """-o json|yaml, and any further formats, such as wide."""
    return click.option("-o", "--output", type=click.Choice(["json", "yaml", *more]), help="The output's format.")


class Duration(click.ParamType):  # type: ignore[type-arg]
    """A duration as kubectl takes it, in seconds."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        import re

        from outlast.api.times import DURATION, seconds

        if not re.fullmatch(DURATION, str(value)):
            self.fail(f"{value!r} is not a duration such as 90s, 5m or 1h30m", param, ctx)
        return seconds(value)


def wait_options(callback: Callback) -> Callback:
    """--wait and --timeout, as one argument, `wait`: the seconds to wait for, or None."""

    @functools.wraps(callback)
    def gathered(wait: bool, timeout: float, **arguments: Any) -> Any:
        return callback(wait=timeout if wait else None, **arguments)

    timeout = click.option("--timeout", type=Duration(), default="15m", show_default=True, help="How long to wait.")
    return click.option("--wait", is_flag=True, help="Show progress until it is done or has failed.")(timeout(gathered))
