"""The ValidatingAdmissionPolicies that hold `adopt` and the owner's labels to the rights of whoever writes them."""

import orjson

from outlast.api import labels
from outlast.api.objects import Obj, dig, digest, is_terminating
from outlast.decisions.guarding import IS_TRUSTED, NEW, OLD, bound, matching

ADOPT = "outlast-adopt"
OWNER_LABELS = "outlast-owner-labels"
PROBE = "outlast-probe"  # the name of an Operand in outlast-state that the first refuses, to show that it is in force

# Whoever writes an Operand that adopts must have these verbs on all of these, as the role `edit` does. A patch answers
# with the object, so it implies reading. Kubernetes allows a policy 28 questions to the authorizer.
VERBS = ("patch", "delete")
VOUCHED = {
    "": ("secrets", "serviceaccounts", "configmaps", "services", "persistentvolumeclaims"),
    "apps": ("deployments", "statefulsets", "daemonsets"),
    "batch": ("jobs", "cronjobs"),
    "autoscaling": ("horizontalpodautoscalers",),
    "policy": ("poddisruptionbudgets",),
    "networking.k8s.io": ("ingresses",),
}
_REQUESTS = (labels.CONFIRM_ADOPT, labels.ROLLBACK, labels.ROTATE)

_IS_PROBE = f'request.namespace=="{labels.STATE_NAMESPACE}"&&object!=null&&{NEW}.metadata.name=="{PROBE}"'


def is_vouched(group: str, plural: str) -> bool:
    return plural in VOUCHED.get(group, ())


def guards() -> list[Obj]:
    """Each policy, followed by its binding."""
    policy = _adopt_policy()
    probe = {"expression": f"!({_IS_PROBE})", "message": probe_answer()}
    policy["validations"].insert(0, probe)
    return [*bound(ADOPT, policy), *bound(OWNER_LABELS, _labels_policy())]


def probe_answer() -> str:
    """The message with which the policy refuses the probe.

    It names the policy's content, so that an older one, which is in force for a moment longer, does not pass.
    """
    return f"{ADOPT} {digest(_adopt_policy())} is in force"


def _adopt_policy() -> Obj:
    def adopts(obj: str) -> str:
        return f"(has({obj}.spec)&&has({obj}.spec.adopt)&&{obj}.spec.adopt==true)"

    def differ(part: str, field: str) -> str:
        return "!=".join(f"(has({o}.{part})&&has({o}.{part}.{field})?{o}.{part}.{field}:[])" for o in (NEW, OLD))

    requests = f"{orjson.dumps(_REQUESTS).decode()}.exists(key,{_differs('annotations', 'key')})"
    edit = f"{NEW}.metadata.generation!={OLD}.metadata.generation"
    # The garbage collector deletes what names an owner that does not exist.
    changes = "||".join((edit, requests, differ("status", "history"), differ("metadata", "ownerReferences")))
    # Whatever its status says: that is written only after the pass that adopts, and a restore drops it.
    has_taken = f"oldObject!=null&&{adopts(OLD)}"
    concerns = f"object==null?{has_taken}:oldObject==null?{adopts(NEW)}:({adopts(NEW)}||{has_taken})&&({changes})"
    validations = []
    for group, plural in ((group, plural) for group, plurals in VOUCHED.items() for plural in plurals):
        asked = f'authorizer.group("{group}").resource("{plural}").namespace(request.namespace)'
        validations.append(
            {
                # The namespace controller may delete everything, and patch nothing.
                "expression": f'{asked}.check("delete").allowed()&&(object==null||{asked}.check("patch").allowed())',
                "message": (
                    f"an Operand with spec.adopt takes over existing objects, and you may not patch and delete "
                    f"{plural} in this namespace; leave spec.adopt out, or ask someone with the role edit to make this "
                    "change, or to remove spec.adopt once the Operand is Ready"
                ),
                "reason": "Forbidden",
            }
        )
    rule = {"apiGroups": [labels.GROUP], "apiVersions": ["*"], "resources": ["operands", "operands/status"]}
    return {
        "failurePolicy": "Fail",
        "matchConstraints": matching({**rule, "operations": ["CREATE", "UPDATE", "DELETE"], "scope": "Namespaced"}),
        "matchConditions": [{"name": "adopts", "expression": f"{_IS_PROBE}||({concerns})&&!{IS_TRUSTED}"}],
        "validations": validations,
    }


def _labels_policy() -> Obj:
    """The policy that lets only someone who may delete an object give it an Operand's labels.

    A record that is lost is rebuilt from what bears outlast's marks, and may then have that deleted.
    """

    def is_marked(obj: str) -> str:
        owners = f"{obj}.metadata.ownerReferences"
        marks = (("labels", labels.OPERAND), ("labels", labels.NAMESPACE))
        present = "&&".join(f'{_mark(obj, part, orjson.dumps(key).decode())}!=""' for part, key in marks)
        return f"({present}&&!(has({owners})&&{owners}.exists(o,has(o.controller)&&o.controller==true)))"

    def in_hand(obj: str) -> str:
        entries = f"{obj}.metadata.managedFields"
        path = ("fieldsV1", "f:metadata", "f:labels", f"f:{labels.OPERAND}")
        owns = "&&".join(f'"{key}" in e' + "".join(f'["{up}"]' for up in path[:at]) for at, key in enumerate(path))
        return f'(has({entries})&&{entries}.exists(e,has(e.manager)&&e.manager=="{labels.MANAGER}"&&{owns}))'

    def claims(obj: str) -> str:
        stamp = _mark(obj, "annotations", f'"{labels.DIGEST}"')
        return f'({is_marked(obj)}&&({stamp}!=""||{in_hand(obj)}))'

    moves = "||".join(_differs("labels", f'"{key}"') for key in (labels.OPERAND, labels.NAMESPACE))
    is_new = f"!{claims(OLD)}||{moves}||{in_hand(NEW)}&&!{in_hand(OLD)}"
    return {
        "failurePolicy": "Ignore",
        "matchConstraints": matching(
            {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["UPDATE"], "scope": "*"},
            {"matchExpressions": [{"key": labels.OPERAND, "operator": "Exists"}]},
        ),
        "matchConditions": [{"name": "claims", "expression": f"{claims(NEW)}&&({is_new})"}],
        "validations": [
            {
                "expression": f'authorizer.requestResource.check("delete").allowed()||{IS_TRUSTED}',
                "message": f"only someone who may delete an object may give it to an Operand with {labels.OPERAND}",
                "reason": "Forbidden",
            }
        ],
    }


def _mark(obj: str, part: str, key: str) -> str:
    held = f"{obj}.metadata.{part}"
    return f'(has({held})&&{key} in {held}?{held}[{key}]:"")'


def _differs(part: str, key: str) -> str:
    return f"{_mark(NEW, part, key)}!={_mark(OLD, part, key)}"


def is_intact(live: Obj, wanted: Obj) -> bool:
    """Whether a policy or binding is as it was written, but for the namespaces that AKS has it skip."""
    spec = dict(live["spec"])
    if any(entry.get("manager") == "admissionsenforcer" for entry in live["metadata"].get("managedFields") or ()):
        spec.pop("matchResources", None)
        if "matchConstraints" in spec:
            spec["matchConstraints"] = {**spec["matchConstraints"], "namespaceSelector": {}}
    return bool(spec == wanted["spec"]) and not is_terminating(live)


def namespace_selectors(objects: list[Obj | None]) -> list[Obj]:
    found = (
        dig(obj, "spec", part, "namespaceSelector")
        for obj in objects
        for part in ("matchConstraints", "matchResources")
    )
    return [selector for selector in found if selector]
