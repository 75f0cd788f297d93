"""`outlast status`"""

import time

import click
from rich.text import Text
from rich.tree import Tree

from outlast.admin.census import Subject
from outlast.admin.examine import Examiner, Seen
from outlast.admin.presence import operator_is_running
from outlast.api import objects
from outlast.api.conditions import OPERAND, SUMMARY
from outlast.api.objects import Obj, condition_of, dig, is_terminating
from outlast.cli import output as out
from outlast.cli.changes import conclude, described, holding, is_handled
from outlast.cli.exits import Exit
from outlast.cli.options import Cluster, namespaced, output_option, wait_options
from outlast.cli.subjects import COLOURS, find_subject, summary
from outlast.cli.targets import Target, complete_operands, fetch, parse_target
from outlast.decisions.health.causes import cause
from outlast.kube.client import Api
from outlast.kube.resources import OPERANDS, TEMPLATES

_MARKS = {"Healthy": "✓", "Progressing": "…", "Unhealthy": "✗", "Unknown": "?"}
_BAD_WHEN_TRUE = ("Drifted", "Withdrawn")
_PODS_SHOWN = 10


@click.command()
@click.argument("name", shell_complete=complete_operands)
@wait_options
@output_option()
@namespaced
def command(cluster: Cluster, name: str, wait: float | None, output: str | None) -> None:
    """Show an Operand or orphan: its objects and pods, their health and its causes, and any pending upgrade.

    Health is read from the objects themselves, so this works with no operator and no CRDs. With --wait it first waits
    until the Operand is Ready, and exits with 1 if it stalls instead. template/NAME shows that version's rollout.

    \b
    outlast status hello --wait
    outlast status template/greeter-1.3.0 --wait
    """

    async def show(api: Api) -> None:
        target = parse_target(name, cluster.namespace_in(api), (OPERANDS, TEMPLATES))
        if target.resource == TEMPLATES:
            await _show_rollout(api, target, wait, output)
            return
        if wait is not None:
            await conclude(api, [(target, await fetch(api, target))], wait, None, quiet=True)
        report = await _report(api, await find_subject(api, cluster, name))
        if output:
            out.print_data(report, output)
        else:
            out.console().print(_tree(report))

    cluster.run(show)


async def _show_rollout(api: Api, target: Target, wait: float | None, output: str | None) -> None:
    from outlast.cli.fleet import look_at_fleet

    template = await fetch(api, target)
    if wait is None and not output:
        state = await look_at_fleet(api, template)
        out.say("\n  ".join((state.headline, *state.details)), "red" if state.outcome is Exit.NO else None)
    await conclude(api, [(target, template)], wait, output)


async def _report(api: Api, subject: Subject) -> Obj:
    examiner = Examiner(api, cluster_wide=False)
    examination = await examiner.examine(subject)
    status = dig(subject.operand, "status") or {}
    return summary(subject, examination) | {
        "advice": await _advice(api, subject),
        "conditions": status.get("conditions", []),
        "objects": [await _object(examiner, seen) for seen in examination.seen],
        "history": status.get("history", []),
        "outputs": status.get("outputs", {}),
        "installPlans": status.get("installPlans", []),
    }


async def _object(examiner: Examiner, seen: Seen) -> Obj:
    pods = []
    if seen.live and seen.ref.group_kind in objects.WITH_PODS:
        pods = [_pod(pod) for pod in await examiner.pods_of(seen.live)]
    return seen.ref._asdict() | {"health": seen.state, "message": seen.message, "gone": seen.gone, "pods": pods}


def _pod(pod: Obj) -> Obj:
    name, why = pod["metadata"]["name"], cause([pod], [], time.time())
    phase = dig(pod, "status", "phase") or "Pending"
    if is_terminating(pod):
        health, message = "Progressing", "is stopping"
    elif phase == "Succeeded" or dig(condition_of(pod, "Ready"), "status") == "True":
        health, message = "Healthy", ""
    else:
        health, message = (why.state, why.message.removeprefix(f"Pod {name}: ")) if why else ("Progressing", phase)
    restarts = sum(container.get("restartCount", 0) for container in dig(pod, "status", "containerStatuses") or ())
    return {
        "name": name,
        "health": health,
        "message": message,
        "node": dig(pod, "spec", "nodeName"),
        "restarts": restarts,
    }


async def _advice(api: Api, subject: Subject) -> list[str]:
    operand, (namespace, name) = subject.operand, subject.key
    named = f"{name} -n {namespace}"
    if subject.unreadable:
        return [str(subject.unreadable)]
    if subject.obscured:
        return ["You may not read Operands here, so this shows only the objects that carry its labels."]
    if operand is None:
        return [f"No Operand manages it. `outlast restore {named}` brings that back; `outlast remove` tears it down."]
    advice = []
    if await operator_is_running(api) is False:
        advice.append("No operator is running, so the conditions may be stale. The objects' health is live.")
    elif not is_handled(operand):
        advice.append("The operator has not seen the latest change yet.")
    if operand["spec"].get("suspend"):
        advice.append(f"It is suspended. `outlast resume {named} --dry-run` shows what resuming would undo.")
    if until := dig(operand, "status", "soakingUntil"):
        advice.append(f"A rollout watches it until {until}, and rolls it back if it does not stay healthy.")
    pending, available = holding(operand, "UpgradePending"), dig(operand, "status", "availableVersion")
    if dig(condition_of(operand, "Applied"), "reason") == "RolledBack":
        advice.append(f"Change the values or the version, or try the same again with `outlast reconcile {named}`.")
    elif pending and pending["reason"] == "AwaitingApproval":
        advice.append(f"To upgrade: `outlast approve {name} {available or 'VERSION'} -n {namespace}`.")
    elif available and not pending and holding(operand, "Ready"):
        advice.append(f"Version {available} is available; set spec.version to take it.")
    return advice


def _line(health: str, title: str, detail: str = "", *, gone: bool = False) -> Text:
    mark = (
        out.styled("- ", "dim") if gone and health == "Healthy" else out.styled(f"{_MARKS[health]} ", COLOURS[health])
    )
    style = "dim" if health == "Healthy" else COLOURS[health]
    return Text.assemble(mark, out.styled(title), *(("  ", out.styled(detail, style)) if detail else ()))


def _tree(report: Obj) -> Tree:
    title = f"{'Orphan' if report['orphan'] else 'Operand'} {report['namespace']}/{report['name']}"
    running = " ".join(part for part in (report["package"], report["installedVersion"]) if part)
    health = out.styled(report["health"], COLOURS[report["health"]])
    tree = Tree(Text.assemble(out.styled(title, "bold"), "  ", out.styled(running), "  ", health))
    if conditions := report["conditions"]:
        branch = tree.add("Conditions")
        for condition in conditions:
            if line := _condition(condition, conditions[0]):
                branch.add(line)
    branch = tree.add("Objects" if report["objects"] else "Nothing is deployed")
    for obj in report["objects"]:
        place = "" if obj["namespace"] in ("", report["namespace"]) else f"{obj['namespace']}/"
        leaf = branch.add(_line(obj["health"], f"{obj['kind']} {place}{obj['name']}", obj["message"], gone=obj["gone"]))
        pods = sorted(obj["pods"], key=lambda pod: pod["health"] == "Healthy")
        for pod in pods[:_PODS_SHOWN]:
            facts = (
                pod["message"],
                pod["node"] and f"on {pod['node']}",
                pod["restarts"] and out.count(pod["restarts"], "restart"),
            )
            leaf.add(_line(pod["health"], f"Pod {pod['name']}", ", ".join(fact for fact in facts if fact)))
        if len(pods) > _PODS_SHOWN:
            leaf.add(f"and {len(pods) - _PODS_SHOWN} more")
    if report["installPlans"]:
        branch = tree.add("InstallPlans")
        for plan in report["installPlans"]:
            branch.add(out.styled(f"{plan['name']}  {plan['phase']}  {', '.join(plan['clusterServiceVersions'])}"))
    if report["outputs"]:
        branch = tree.add("Outputs")
        for name, text in report["outputs"].items():
            branch.add(out.styled(f"{name}  {text}"))
    if report["history"]:
        branch = tree.add("History")
        for past in report["history"]:
            cells = (past["revision"], past["version"], past["startedAt"], past["outcome"], past.get("cause"))
            branch.add(out.styled("  ".join(str(cell) for cell in cells if cell)))
    for advice in report["advice"]:
        tree.add(out.styled(advice, "cyan"))
    return tree


def _condition(condition: Obj, ready: Obj) -> Text | None:
    """Ready, and of the others those that say something new."""
    type, holds = condition["type"], condition["status"] == "True"
    if type == "UpgradePending":
        return _line("Progressing", type, described(condition)) if holds else None
    good = condition["status"] == ("False" if type in _BAD_WHEN_TRUE else "True")
    health = "Healthy" if good else "Unknown" if condition["status"] == "Unknown" else "Unhealthy"
    if condition["reason"] == "Progressing":
        health = "Progressing"
    if type == "Ready":
        return _line(health, type, condition.get("message", "") if good else described(condition))
    if type in SUMMARY or described(condition) == described(ready) or (good and type in OPERAND):
        return None
    return _line(health, type, described(condition))
