"""Letting OpenShift choose the user of the shipped templates' pods.

It admits only user IDs from a range that it assigns to each namespace, and these templates default to 65532. A released
version cannot be edited, and a new one would reach neither the clusters that have this one nor Operands pinned to it.
So their default is replaced here. Any other template can test `cluster.apis` itself.
"""

from collections.abc import Container

from outlast.api.objects import Obj, dig

_API = "security.openshift.io/v1"
_RELEASED = {
    (package, "1.0.0", 65532) for package in ("web-service", "node-agent", "controller", "admission-controller")
}


def platform_values(template: Obj, apis: Container[str]) -> Obj:
    """Return the values that replace a template's defaults on this cluster. An Operand's own values still win."""
    user = dig(template, "parameters", "properties", "runAsUser", "default")
    shipped = isinstance(user, int) and (template["package"], template["version"], user) in _RELEASED
    return {"runAsUser": None} if shipped and _API in apis else {}
