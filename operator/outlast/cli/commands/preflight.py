"""`outlast preflight`"""

import click

from outlast.admin.census import take_census
from outlast.admin.examine import Examiner
from outlast.admin.preflight import Finding, drain_findings, uninstall_findings
from outlast.cli import output as out
from outlast.cli.exits import Exit
from outlast.cli.options import Cluster, across_namespaces, output_option
from outlast.cli.subjects import find_subject
from outlast.cli.targets import complete_operands
from outlast.kube.client import Api

_CHECKS = {"uninstall": "An uninstall", "drain": "A drain"}


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=complete_operands)
@click.option("--check", type=click.Choice(list(_CHECKS)), help="Only this one. Default: both.")
@output_option()
@across_namespaces
def command(cluster: Cluster, names: tuple[str, ...], check: str | None, output: str | None) -> Exit:
    """Check whether uninstalling the operator, or draining a node, would harm an operand. Exits with 1 if so.

    It covers the whole cluster unless it is given names or -n, and changes nothing.

    \b
    outlast preflight --check uninstall && helm uninstall outlast -n outlast-system
    """
    checks = [check] if check else list(_CHECKS)

    async def gather(api: Api) -> tuple[int, list[Finding]]:
        scope = None if cluster.all_namespaces else cluster.namespace
        subjects = [await find_subject(api, cluster, name) for name in names]
        subjects = subjects or (await take_census(api, scope)).subjects
        examiner = Examiner(api, cluster_wide=not (scope or names))
        examined = [(subject, await examiner.examine(subject)) for subject in subjects]
        findings = await uninstall_findings(api, examined) if "uninstall" in checks else []
        findings += await drain_findings(examiner, examined) if "drain" in checks else []
        return len(subjects), findings

    checked, findings = cluster.run(gather)
    safe = not any(finding.risk.harmful for finding in findings)
    if output:
        items = [
            {"check": f.check, "operand": f.operand, "object": f.object and str(f.object)}
            | {"reason": f.risk.reason, "message": f.risk.message, "harmful": f.risk.harmful}
            for f in findings
        ]
        out.print_data({"safe": safe, "operands": checked, "findings": items}, output)
    else:
        for each in checks:
            _print(_CHECKS[each], checked, [finding for finding in findings if finding.check == each])
    return Exit.OK if safe else Exit.NO


def _print(title: str, checked: int, findings: list[Finding]) -> None:
    harmful = any(finding.risk.harmful for finding in findings)
    verdict = "would do harm" if harmful else "would harm nothing"
    out.say(f"{title} {verdict} ({out.count(checked, 'operand')} checked)", "red" if harmful else "green")
    for finding in sorted(findings, key=lambda finding: not finding.risk.harmful):
        risk, where = finding.risk, ", ".join(str(part) for part in (finding.operand, finding.object) if part)
        text = ": ".join(part for part in (where, risk.reason, risk.message) if part)
        out.say(f"  {'harm' if risk.harmful else 'note'}  {text}")
