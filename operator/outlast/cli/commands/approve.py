"""`outlast approve`"""

import re

import click

from outlast.admin.census import unless
from outlast.admin.published import read_published
from outlast.api.base import SEMVER
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj, dig
from outlast.cli import output as out
from outlast.cli.changes import conclude, tell
from outlast.cli.options import Cluster, namespaced, output_option, wait_options
from outlast.cli.targets import complete_operands, fetch, parse_target
from outlast.decisions.versions import is_approved, parse_range, version_key
from outlast.kube.client import Api
from outlast.kube.resources import OPERANDS


@click.command()
@click.argument("name", shell_complete=complete_operands)
@click.argument("version")
@click.option("--csv", is_flag=True, help="VERSION is an OLM ClusterServiceVersion, for approvedCSVs.")
@wait_options
@output_option()
@namespaced
def command(cluster: Cluster, name: str, version: str, csv: bool, wait: float | None, output: str | None) -> None:
    """Approve a version: add it to the Operand's approvedVersions.

    An empty list approves everything. The first approval ends that, so it also lists the version that is running.

    \b
    outlast approve hello 1.3.0 --wait
    outlast approve etcd etcdoperator.v0.9.4 --csv
    """
    if not csv:
        if not re.fullmatch(SEMVER, version.removeprefix("v")):
            raise OutlastError(f'"{version}" is not an exact version, such as 1.3.0; for an OLM CSV add --csv')
        version = version.removeprefix("v")
    field = "approvedCSVs" if csv else "approvedVersions"

    async def approve(api: Api) -> None:
        target = parse_target(name, cluster.namespace_in(api))
        operand = await fetch(api, target)
        listed = operand["spec"].get(field, [])
        if listed and is_approved(version, listed):
            tell(f"operand/{target.name} has {version} approved already", output)
        else:
            running = None if csv or listed else dig(operand, "status", "installedVersion")
            added = [entry for entry in dict.fromkeys((running, version)) if entry]
            # Appending, so that an approval made at the same moment is not lost.
            patch = [{"op": "add", "path": f"/spec/{field}/-", "value": entry} for entry in added]
            operand = await api.patch(OPERANDS, target.namespace, target.name, patch)
            tell(f"operand/{target.name} approved {version}", output)
            if not listed:
                out.note(f"Its {field} was empty, which approves everything. It is now: {', '.join(added)}.")
        if not csv and (obstacle := await _obstacle(api, operand, version)):
            out.warn(obstacle)
        await conclude(api, [(target, operand)], wait, output, must_move=not csv)

    cluster.run(approve)


async def _obstacle(api: Api, operand: Obj, version: str) -> str | None:
    """Why the approval alone will not bring the version."""
    spec, running = operand["spec"], dig(operand, "status", "installedVersion")
    wanted = spec.get("version") or running
    if version == running:
        return None
    if wanted and not parse_range(wanted).admits(version):
        held = f'spec.version is "{wanted}"' if spec.get("version") else "spec.version is not set"
        return f"{held}, so it will not move to {version} until spec.version admits that"
    if running and wanted and parse_range(wanted).admits(running) and version_key(version) < version_key(running):
        return f'it runs {running} and never moves down by itself; to go back, set spec.version to "{version}"'
    if spec.get("suspend"):
        return "it is suspended; `outlast resume` lets it move"
    published = await unless(403, read_published(api, spec["package"]))  # a tenant need not be able to read templates
    if published and not published.of_version(version):
        return f"{spec['package']} {version} is not published yet"
    return None
