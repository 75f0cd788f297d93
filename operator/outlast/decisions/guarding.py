"""The parts of the ValidatingAdmissionPolicies that the operator always keeps, whatever packages there are."""

from outlast.api import labels
from outlast.api.objects import Obj

NEW, OLD = "dyn(object)", "dyn(oldObject)"
# Whoever may write records directs the operator anyway. This also keeps the operator itself from ever being refused.
IS_TRUSTED = f'authorizer.group("").resource("secrets").namespace("{labels.STATE_NAMESPACE}").check("patch").allowed()'


def matching(rule: Obj, objects: Obj | None = None) -> Obj:
    selectors = {"namespaceSelector": {}, "objectSelector": objects or {}}
    return {"resourceRules": [rule], "matchPolicy": "Equivalent", **selectors}


def bound(name: str, policy: Obj) -> list[Obj]:
    """A policy and its binding, with the label by which every release's releaser deletes admission policies."""
    specs = {"": policy, "Binding": {"policyName": name, "validationActions": ["Deny"]}}
    return [
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": f"ValidatingAdmissionPolicy{suffix}",
            "metadata": {"name": name, "labels": {labels.COMPONENT: labels.ADMISSION}},
            "spec": spec,
        }
        for suffix, spec in specs.items()
    ]
