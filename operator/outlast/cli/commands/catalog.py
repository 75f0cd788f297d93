"""`outlast catalog`"""

import json
from fnmatch import fnmatchcase

import click

from outlast.api.errors import OutlastError
from outlast.api.objects import Obj
from outlast.api.package import Interface, PackageSpec, PackageVersion
from outlast.api.spelling import did_you_mean
from outlast.cli import output as out
from outlast.cli.exits import Exit, Failure
from outlast.cli.options import Cluster, across_namespaces, output_option
from outlast.decisions.versions import is_prerelease, parse_range
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import PACKAGES

_NAMED = 10
_DEFAULT_CHARS = 40


@click.command()
@click.argument("package", required=False)
@click.option("--version", metavar="VERSION", help="A version or a range. Default: the highest release.")
@output_option("operand", "schema")
@across_namespaces
def command(cluster: Cluster, package: str | None, version: str | None, output: str | None) -> None:
    """List the packages that a namespace may use, or show the values and outputs of one.

    With a PACKAGE, -o operand prints an Operand to start from, and -o schema a JSON Schema of it for editors and
    kubeconform. -A includes what only other namespaces may use.
    """
    if package is None and (version or output in ("operand", "schema")):
        raise click.UsageError(f"{'--version' if version else f'-o {output}'} needs a PACKAGE")

    async def gather(api: Api) -> tuple[dict[str, PackageSpec], str | None]:
        found = await _read(api, package)
        return {each["metadata"]["name"]: PackageSpec.stored(each["spec"]) for each in found}, cluster.scope_in(api)

    packages, namespace = cluster.run(gather)
    usable = {name: versions for name, spec in packages.items() if (versions := _usable(spec, namespace))}
    if package is None:
        _list([_summary(name, packages[name], versions) for name, versions in usable.items()], namespace, output)
        return
    if package not in packages:
        raise OutlastError(f"there is no package {package}{did_you_mean(package, usable)}")
    if package not in usable:
        who = f"the namespace {namespace} may use no version" if namespace else "no version is on offer"
        raise OutlastError(f"{who} of {package}; an administrator can add to a template's allowedNamespaces")
    chosen = _choose(package, usable[package], version)
    if (interface := packages[package].interface_of(chosen)) is None:
        raise OutlastError(f"the catalog cannot show {package} {chosen.version}: {chosen.omitted}")
    _show(package, chosen.version, [each.version for each in usable[package]], interface, output)


async def _read(api: Api, package: str | None) -> list[Obj]:
    """The package of this name if there is one. Otherwise all of them, to list or to suggest a name from."""
    try:
        found = package and await api.get(PACKAGES, "", package)
        return [found] if found else await api.list(PACKAGES)
    except ApiError as error:
        if error.unserved:
            raise OutlastError("the cluster has no OperandPackages; install or upgrade outlast's CRDs") from error
        if error.code == 403:
            advice = "ask for a ClusterRoleBinding to outlast-package-view"
            raise Failure(f"the catalog is private on this cluster; {advice}", Exit.FORBIDDEN) from error
        raise


def _usable(spec: PackageSpec, namespace: str | None) -> list[PackageVersion]:
    def allows(each: PackageVersion) -> bool:
        return namespace is None or any(fnmatchcase(namespace, glob) for glob in each.allowed_namespaces)

    return [each for each in spec.versions if each.offered and allows(each)]


def _choose(package: str, versions: list[PackageVersion], wanted: str | None) -> PackageVersion:
    if not wanted:
        return min(versions, key=lambda each: is_prerelease(each.version))
    if found := next((each for each in versions if parse_range(wanted).admits(each.version)), None):
        return found
    raise OutlastError(f'no version of {package} matches "{wanted}"; it has {_some([v.version for v in versions])}')


def _some(versions: list[str]) -> str:
    return ", ".join(versions[:_NAMED]) + (f" and {len(versions) - _NAMED} more" if len(versions) > _NAMED else "")


def _summary(name: str, spec: PackageSpec, versions: list[PackageVersion]) -> Obj:
    latest = _choose(name, versions, None)
    description = (spec.interface_of(latest) or Interface()).description or ""
    listed = [each.version for each in versions]
    return {"package": name, "version": latest.version, "versions": listed, "description": description}


def _list(rows: list[Obj], namespace: str | None, output: str | None) -> None:
    if output:
        out.print_data({"items": rows}, output)
    elif rows:
        lines = ((row["package"], row["version"], row["description"].strip().partition("\n")[0]) for row in rows)
        out.print_table(("package", "version", "description"), lines)
    else:
        out.note(
            f"No packages for the namespace {namespace}; -A covers all namespaces" if namespace else "No packages."
        )


def _show(package: str, version: str, versions: list[str], interface: Interface, output: str | None) -> None:
    if output == "operand":
        from outlast.authoring.catalog.starter import starter

        click.echo(starter(package, version, interface), nl=False)
    elif output == "schema":
        from outlast.authoring.catalog.json_schema import operand_schema

        out.print_data(operand_schema(package, version, interface), "json")
    elif output:
        out.print_data({"package": package, "version": version, "versions": versions, **interface.wire()}, output)
    else:
        out.say(f"{package} {version}" + (f": {interface.description.strip()}" if interface.description else ""))
        if len(versions) > 1:
            out.say(f"Versions: {_some(versions)}")
        out.say()
        _print_values(interface)
        if interface.outputs:
            out.say()
            rows = ((each.name, "yes" if each.sensitive else "no", each.description) for each in interface.outputs)
            out.print_table(("output", "sensitive", "description"), rows)


def _print_values(interface: Interface) -> None:
    from outlast.authoring.catalog.values import Value, outline_of, rows

    def default(value: Value) -> str:
        text = "(required)" if value.required else "".join(json.dumps(each) for each in value.default)
        return text if len(text) <= _DEFAULT_CHARS else text[: _DEFAULT_CHARS - 3] + "..."

    if interface.chart_values is not None:
        out.say("# It takes the values of its chart. This is the chart's values.yaml.")
        out.say("\n".join(interface.chart_values.expandtabs().splitlines()))
    elif values := list(rows(outline_of(interface).root)):
        cells = ((value.name, value.type, default(value), value.description) for value in values)
        out.print_table(("value", "type", "default", "description"), cells)
    else:
        out.say("It takes no values." if outline_of(interface).root.known is not None else "It takes any values.")
