"""The ValidatingAdmissionPolicies of one package, and their bindings."""

from dataclasses import dataclass

from outlast.api import labels
from outlast.api.objects import Obj, digest
from outlast.api.package import PackageSpec
from outlast.decisions.packages.terms import EVERYWHERE, Terms
from outlast.rendering.admission.literals import literal

_API_VERSION = "admissionregistration.k8s.io/v1"
POLICY, BINDING = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"
_MESSAGE_CHARS = 1000  # Kubernetes drops a message of more than 5 KiB
_OWN_WRITE = f'has(request.options.fieldManager)&&request.options.fieldManager=="{labels.MANAGER}"'
_FROM_A_BACKUP = (
    f'has(NEW.metadata.finalizers)&&"{labels.FINALIZER}" in NEW.metadata.finalizers'
    '||has(NEW.metadata.labels)&&"velero.io/restore-name" in NEW.metadata.labels'
)
_CHANGED = "!has(NEW.metadata.deletionTimestamp)&&NEW.spec.values!=OLD.spec.values"
_STATUS = "oldObject!=null&&has(OLD.status)"
_VARIABLES = {
    "values": "NEW.spec.values",
    "replaced": "has(NEW.spec.valuesFrom)?NEW.spec.valuesFrom.map(source,string(source.path)):[]",
    "asked": 'has(NEW.spec.version)?string(NEW.spec.version).trim():""',
    # An upgrade that is held leaves the version that runs, with today's values.
    "running": f"({_STATUS}&&has(OLD.status.installedVersion)?[string(OLD.status.installedVersion)]:[])"
    f"+({_STATUS}&&has(OLD.status.history)&&size(OLD.status.history)>0?[string(OLD.status.history[0].version)]:[])",
    # Of a range, only the major version is read, and only in these forms.
    "isExact": 'variables.asked.matches("^=?v?[0-9]+[.][0-9]+[.][0-9]+([-+][0-9A-Za-z.+-]+)?$")',
    "isMajor": 'variables.asked.matches("^[~^]?v?(0|[1-9][0-9]*)([.][0-9xX*]+){0,2}$")',
    "bare": '["=","~","^","v"].filter(sign,variables.asked.split(".")[0].contains(sign)).size()',
    "named": 'variables.asked.substring(variables.bare).split("+")[0]',
    # From a withdrawn version it goes back to whichever it had before.
    "inRange": "variables.running.exists(v,v in variables.withdrawn)?variables.versions"
    ':variables.isExact?variables.versions.filter(v,v.split("+")[0]==variables.named)'
    ':variables.isMajor?variables.versions.filter(v,v.split(".")[0]==variables.named.split(".")[0])'
    ':variables.asked==""&&size(variables.running)>0?variables.running:variables.versions',
    "candidates": "variables.inRange+variables.running",
}


@dataclass(frozen=True)
class Checks:
    """The CEL for the versions that share a schema. The last variable gives the problems."""

    versions: list[str]
    variables: list[tuple[str, str]]


def admission_objects(owner: Obj, spec: PackageSpec, checks: list[Checks], terms: Terms) -> list[Obj]:
    """Each policy, followed by its binding. `owner` is the OperandPackage, and `checks` begin with the highest."""
    package = owner["metadata"]["name"]
    scopes = {"Warn": f"!({terms.denied})", "Deny": terms.denied}
    if terms.denied in ("", EVERYWHERE):
        scopes = {"Deny" if terms.denied else "Warn": EVERYWHERE}
    objects = []
    for action, scope in scopes.items() if checks else ():
        name = policy_names(package)[action]
        objects.append(_object(POLICY, name, owner, _policy(package, spec, checks, terms, scope)))
        objects.append(_object(BINDING, name, owner, {"policyName": name, "validationActions": [action]}))
    return objects


def policy_names(package: str) -> dict[str, str]:
    """The names of a package's admission policies, by their action. A binding has its policy's name."""
    return {"Warn": f"outlast.{package}", "Deny": f"outlast.{package}.deny"}


def fingerprint(obj: Obj) -> str:
    """A hash of a policy or binding that leaves out what the API server, or a cloud's admission, adds to it."""
    spec = dict(obj["spec"])
    if obj["kind"] == POLICY:
        spec["matchConstraints"] = spec.get("matchConstraints", {}).get("resourceRules")
    return digest([spec, [owner["uid"] for owner in obj["metadata"].get("ownerReferences", ())]])


def _policy(package: str, spec: PackageSpec, checks: list[Checks], terms: Terms, scope: str) -> Obj:
    # The server evaluates this for every package at each write of an Operand, so the cheapest test comes first.
    concerns = f"!({_OWN_WRITE})&&(oldObject==null?!({_FROM_A_BACKUP}):{_CHANGED})"
    # A policy that has been edited or deleted may be in force for a while yet, with values that are not known here.
    has_policies = f"{_STATUS}&&has(OLD.status.policies)&&size(OLD.status.policies)>0"
    variables = {
        "versions": literal(list(dict.fromkeys(each.version for each in spec.versions))),
        "withdrawn": literal([each.version for each in spec.versions if not each.offered] or [""]),
        **_VARIABLES,
        "supplied": f'variables.replaced+({has_policies}?["."]:{literal(terms.supplied)})',
    }
    own = [(name, _untyped(text)) for name, text in variables.items()]
    compiled = [variable for each in checks for variable in each.variables]
    rule = {"apiGroups": [labels.GROUP], "apiVersions": ["*"], "resources": ["operands"], "scope": "Namespaced"}
    return {
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [{**rule, "operations": ["CREATE", "UPDATE"]}]},
        "matchConditions": [
            {"name": "changed", "expression": f'dyn(object).spec["package"]=="{package}"&&{_untyped(concerns)}'}
        ],
        "variables": [{"name": name, "expression": expression} for name, expression in (*own, *compiled)],
        "validations": [_validation(package, checks, scope)],
    }


def _validation(package: str, checks: list[Checks], scope: str) -> Obj:
    judged = literal([version for each in checks for version in each.versions])
    # A version that is not published yet may take any values.
    passes = [f"!({scope})", "size(variables.inRange)==0", f"variables.candidates.exists(v,!(v in {judged}))"]
    found = '""'
    for each in reversed(checks):
        among, problems = f"variables.candidates.filter(v,v in {literal(each.versions)})", each.variables[-1][0]
        passes.insert(3, f'size({among})>0&&variables.{problems}==""')
        found = f'size({among})>0?{among}[0]+": "+variables.{problems}:{found}'
    cut = f'size(text)>{_MESSAGE_CHARS}?text.substring(0,{_MESSAGE_CHARS})+"...; ":text'
    advice = f"see `outlast catalog {package}`"
    return {
        "expression": "||".join(passes),
        "message": f"the values do not fit {package}; {advice}",
        "messageExpression": f'"the values do not fit {package} "+[{found}].map(text,{cut})[0]+"{advice}"',
    }


def _untyped(expression: str) -> str:
    """Without dyn(), Kubernetes' type checker takes `values` for an object with no fields, and warns."""
    return expression.replace("NEW.", "dyn(object).").replace("OLD.", "dyn(oldObject).")


def _object(kind: str, name: str, owner: Obj, spec: Obj) -> Obj:
    named = {field: owner["metadata"][field] for field in ("name", "uid")}
    metadata = {
        "name": name,
        "labels": {labels.COMPONENT: labels.ADMISSION, labels.PACKAGE: named["name"]},
        "ownerReferences": [{"apiVersion": labels.API_VERSION, "kind": "OperandPackage", **named}],
    }
    return {"apiVersion": _API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}
