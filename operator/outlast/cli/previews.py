"""Showing what the operator would do, for `diff`, `resume` and `adopt`."""

import difflib
import json

from outlast.admin.census import unless
from outlast.admin.diff import Difference, Preview
from outlast.api import objects
from outlast.api.objects import Obj, Ref, dig, is_terminating, selector_query
from outlast.cli import output as out
from outlast.kube.client import Api
from outlast.kube.resources import PODS
from outlast.manifests.files import dump

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_PODS_NAMED = 6


async def as_data(api: Api, preview: Preview) -> Obj:
    changes = [
        {
            "object": str(difference.ref),
            "action": difference.action,
            "restarts": difference.restarts,
            "pods": await _pods(api, difference),
            "diff": unified(difference.ref, difference.before, difference.after),
        }
        for difference in preview.differences
    ]
    versions = {"installedVersion": preview.running, "version": preview.version}
    return {**versions, "changes": changes, "remarks": preview.remarks}


async def _pods(api: Api, difference: Difference) -> list[str]:
    if not difference.restarts or difference.ref.group_kind not in objects.WORKLOADS:
        return []
    selector = selector_query(dig(difference.before, "spec", "selector"))
    pods = await unless(403, api.list(PODS, difference.ref.namespace, labels=selector, metadata_only=True))
    return [pod["metadata"]["name"] for pod in pods or () if not is_terminating(pod)]


def unified(ref: Ref, before: Obj | None, after: Obj | None) -> str:
    def lines(obj: Obj | None) -> list[str]:
        return dump(json.loads(json.dumps(obj, sort_keys=True))).splitlines() if obj else []

    return "\n".join(difflib.unified_diff(lines(before), lines(after), f"{ref} (live)", str(ref), lineterm=""))


def print_diff(text: str, *, err: bool = False) -> None:
    for number, line in enumerate(text.splitlines()):
        out.say(line, _COLOURS.get(line[:1]) if number > 1 else "yellow", err=err)


def print_changes(data: Obj, *, err: bool = False) -> None:
    """Print the diffs. The summary comes last, where it is seen without scrolling."""
    changes = data["changes"]
    for change in changes:
        print_diff(change["diff"], err=err)
    if changes:
        out.say(err=err)
    if data["installedVersion"] not in (None, data["version"]):
        out.say(f"version  {data['installedVersion']} -> {data['version']}", err=err)
    for change in changes:
        out.say(f"{change['action']:<8} {change['object']}", err=err)
    rolling = [change for change in changes if change["restarts"]]
    for change in rolling:
        pods, verb = change["pods"], "stop" if change["action"] == "prune" else "restart"
        named = ", ".join(pods[:_PODS_NAMED]) + (", ..." if len(pods) > _PODS_NAMED else "")
        out.say(f"The pods of {change['object']} would {verb}{f': {named}' if pods else '.'}", "yellow", err=err)
    if not rolling:
        out.say("No pod would restart.", "green", err=err)
