"""Showing a plan: as text, as data, and as Markdown for a pull request."""

import re
from collections.abc import Iterator

from outlast.admin.plan.grouping import Group
from outlast.admin.plan.reach import Plan
from outlast.admin.plan.wording import shortened
from outlast.api.objects import Obj
from outlast.cli import output as out

_GROUPS = 20  # of one outcome
_LINES = 12  # of one group
_NAMED = 3
_SAID = {
    "unchanged": "no object changes",
    "fail": "would fail",
    "approval": "wait for approval",
    "suspended": "wait to be resumed",
    "held": "stay as they are",
}


def as_data(plan: Plan) -> Obj:
    groups = [
        {
            "outcome": group.outcome,
            "count": len(group.operands),
            "podsRestarted": group.restarts,
            "messages" if group.outcome in ("fail", "held") else "changes": list(group.lines),
            "operands": list(map(str, group.operands)),
        }
        for group in plan.groups
    ]
    summary = {"subject": plan.subject, "reached": plan.reached, "waves": plan.waves, "fails": plan.fails}
    return summary | {"groups": groups, "remarks": plan.remarks}


def print_text(plan: Plan) -> None:
    out.say(_headline(plan))
    rows = list(_rows(plan))
    width = max((len(verdict) for _, verdict, lines in rows if lines), default=0)
    for number, verdict, lines in rows:
        for index, line in enumerate(lines or [""]):
            start = f"{number:>5}  {verdict:<{width}}" if index == 0 else " " * (width + 7)
            out.say(f"{start}   {line}".rstrip(), "red" if verdict == _SAID["fail"] else None)
    for remark in plan.remarks:
        out.note(remark)


def print_markdown(plan: Plan) -> None:
    out.say(f"### {_headline(plan)}\n")
    if plan.groups:
        out.say("| Operands | outcome | details |\n|--:|---|---|")
    for number, verdict, lines in _rows(plan):
        shown = f"**{verdict}**" if verdict == _SAID["fail"] else verdict
        out.say(f"| {number} | {shown} | {'<br>'.join(map(_code, lines))} |")
    for remark in plan.remarks:
        out.say(f"\n{remark[0].upper()}{remark[1:]}.")


def _headline(plan: Plan) -> str:
    reach = f"{plan.subject} would reach {out.count(plan.reached, 'Operand') if plan.reached else 'no Operand'}"
    if plan.reached < 2:
        return reach
    return f"{reach} in {out.count(plan.waves, 'wave')}" if plan.waves else f"{reach} at once"


def _rows(plan: Plan) -> Iterator[tuple[int, str, list[str]]]:
    for outcome in dict.fromkeys(group.outcome for group in plan.groups):
        groups = [group for group in plan.groups if group.outcome == outcome]
        yield from ((len(group.operands), _verdict(group), _details(group)) for group in groups[:_GROUPS])
        if rest := groups[_GROUPS:]:
            verdict = _SAID.get(outcome) or f"other changes; {_restarts(sum(group.restarts for group in rest))}"
            yield sum(len(group.operands) for group in rest), verdict, [f"in {len(rest)} more ways; see -o json"]


def _verdict(group: Group) -> str:
    kind = "the same change" if len(group.operands) > 1 else "a change"
    return _SAID.get(group.outcome) or f"{kind}; {_restarts(group.restarts)}"


def _restarts(pods: int) -> str:
    return f"{out.count(pods, 'pod')} restart{'s' * (pods == 1)}" if pods else "no restart"


def _details(group: Group) -> list[str]:
    lines = [shortened(line.replace("\n", " ")) for line in group.lines[:_LINES]]
    lines += [f"and {len(group.lines) - _LINES} more; see -o json"] * (len(group.lines) > _LINES)
    names = ", ".join(map(str, group.operands[:_NAMED])) + ", ..." * (len(group.operands) > _NAMED)
    if group.outcome in ("fail", "held"):
        return [f"{names}: {line}" for line in lines]
    return lines if group.outcome == "unchanged" or len(group.operands) > _NAMED else [*lines, f"({names})"]


def _code(text: str) -> str:
    """Quote a tenant's text as Markdown code, so that it cannot leave its cell of the table."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    escaped = text.replace("\\|", "\\ |").replace("|", "\\|")
    return f"{fence} {escaped} {fence}" if len(fence) > 1 else f"`{escaped}`"
