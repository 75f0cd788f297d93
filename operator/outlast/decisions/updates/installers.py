"""Which field managers installed an object. Adoption takes over their fields, and leaves those of controllers."""

from typing import Any

from outlast.api.objects import Obj
from outlast.decisions import fields
from outlast.decisions.fields import Finder, Node

UNKNOWN = "before-first-apply"  # the server's name for whoever wrote an object that has no managedFields

_TOOLS = frozenset(
    {
        *("helm", "helm-controller", "kustomize-controller", "argocd-controller", "Terraform", UNKNOWN),
        *("kubectl-client-side-apply", "kubectl-create", "kubectl-last-applied"),
    }
)
# Anyone who adds a label or a field of their own has these in their field set.
_SHARED = (("f:metadata",), ("f:metadata", "f:labels"), ("f:metadata", "f:annotations"), ("f:spec",))


def installers(desired: Obj, live: Obj) -> frozenset[str]:
    """The well-known tools and kubectl's commands. Without such a tool, also whoever owns most of what is rendered."""
    entries = [entry for entry in fields.entries(live) if not fields.is_ours(entry)]
    managers = {entry.get("manager", "") for entry in entries}
    found = {manager for manager in managers if manager in _TOOLS or fields.by_hand(manager)}
    if managers.isdisjoint(_TOOLS):
        finder = Finder()
        shares = {
            entry.get("manager", ""): _share(entry.get("fieldsV1") or {}, desired, (), finder)
            for entry in entries
            if not entry.get("subresource") and not entry.get("manager", "").startswith("kube-")
        }
        if any(shares.values()):
            found.add(max(shares, key=shares.__getitem__))
    return frozenset(found)


def _share(node: Node, rendered: Any, place: tuple[str, ...], finder: Finder) -> int:
    """How many of the rendered fields a field set has."""
    steps = ((key, step) for key in node if key != "." and (step := finder.locate(key, rendered)) is not None)
    return sum(
        ((*place, key) not in _SHARED) + _share(node[key], rendered[step], (*place, key), finder) for key, step in steps
    )
