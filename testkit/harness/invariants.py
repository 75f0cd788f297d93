"""What must hold of every status that outlast writes. Stated apart from the operator's code, so as to check it."""

from collections.abc import Iterator
from typing import Any

Object = dict[str, Any]

# For each kind, the conditions that count toward Ready with the status that is a failure, most telling first.
FAILURES = {
    "Operand": dict.fromkeys(
        ("Approved", "Resolved", "Rendered", "Applied", "Installed", "InstallPlans", "Healthy"), "False"
    ),
    "TemplateSource": {"SourceVerified": "False", "FetchFailed": "True", "Published": "False"},
    "OperandTemplate": {"Valid": "False"},
    "OperandPolicy": {"Halted": "True", "Valid": "False"},
}
NEVER_A_CAUSE = ("Ready", "Reconciling", "Stalled", "Drifted", "UpgradePending", "Independent")


def violations(current: Object, previous: Object | None = None) -> list[str]:
    """Describe each invariant that an object's status breaks.

    `previous` is the version just before `current`. Give it only if no version between the two was missed.
    """
    conditions = _conditions(current)
    if not conditions:
        return []
    found = list(_form(current, conditions))
    ready = conditions.get("Ready")
    if ready is None:
        found.append("there is no Ready")
    elif ready["reason"] == "OperatorUninstalled":
        found += [] if ready["status"] == "Unknown" else ["Ready is not Unknown although nothing is checking"]
    else:
        found += [*_summary(current["kind"], conditions), *_generations(current, conditions)]
        found += [*_configured_checks(current, conditions), *_installed(current, conditions)]
        if "runs as before" in ready.get("message", "") and _status(conditions, "Healthy") == "False":
            found.append("Ready says that the old version runs as before, and Healthy is False")
    if previous is not None:
        found += _transitions(current, previous)
    return found


def _conditions(subject: Object) -> dict[str, Object]:
    return {condition["type"]: condition for condition in subject.get("status", {}).get("conditions", [])}


def _status(conditions: dict[str, Object], type: str) -> str | None:
    return conditions.get(type, {}).get("status")


def _form(subject: Object, conditions: dict[str, Object]) -> Iterator[str]:
    if len(conditions) != len(subject["status"]["conditions"]):
        yield "a condition appears twice"
    for type, condition in conditions.items():
        if not condition.get("reason") or not condition.get("lastTransitionTime"):
            yield f"{type} lacks a reason or a transition time"
        if not condition.get("message", "").isprintable():
            yield f"the message of {type} is not one printable line"
    if _status(conditions, "Reconciling") == _status(conditions, "Stalled") == "True":
        yield "Reconciling and Stalled are both True"


def _summary(kind: str, conditions: dict[str, Object]) -> Iterator[str]:
    ready, failures = conditions["Ready"], FAILURES[kind]
    said = (ready["status"], ready["reason"], ready.get("message"))
    if (ready["status"] == "True") == ("True" in (_status(conditions, "Reconciling"), _status(conditions, "Stalled"))):
        yield "Reconciling or Stalled must be True exactly when Ready is not"

    def as_ready(status: str, cause: Object) -> tuple[str, str, str | None]:
        return status, cause["reason"], cause.get("message")

    failed = [conditions[type] for type, failure in failures.items() if _status(conditions, type) == failure]
    unknown = [conditions[type] for type in failures if _status(conditions, type) == "Unknown"]
    # Whether a rule gates Ready is the template's to say, so any rule's condition is accepted as the cause.
    rules = [c for type, c in conditions.items() if type not in failures and type not in NEVER_A_CAUSE]
    failed_rules = [as_ready("False", rule) for rule in rules if rule["status"] == "False"]
    unknown_rules = [as_ready("Unknown", rule) for rule in rules if rule["status"] == "Unknown"]
    if failed:
        if said != as_ready("False", failed[0]):
            yield f"Ready does not report the first failure, {failed[0]['type']}"
    elif unknown:
        if said not in [as_ready("Unknown", unknown[0]), *failed_rules]:
            yield f"Ready hides that {unknown[0]['type']} is Unknown"
    elif ready["status"] != "True" and said not in [*failed_rules, *unknown_rules]:
        yield "Ready is not True, and no condition is its cause"


def _generations(subject: Object, conditions: dict[str, Object]) -> Iterator[str]:
    observed = subject["status"].get("observedGeneration", -1)
    if not 1 <= observed <= subject["metadata"]["generation"]:
        yield f"status.observedGeneration is {observed}"
    for type, condition in conditions.items():
        # A condition that a pass could not check keeps the generation at which it was last checked.
        lowest = observed if type in ("Ready", "Reconciling", "Stalled") else 1
        if not lowest <= condition.get("observedGeneration", 0) <= observed:
            yield f"{type} has observedGeneration {condition.get('observedGeneration')}; the status has {observed}"


def _configured_checks(subject: Object, conditions: dict[str, Object]) -> Iterator[str]:
    if subject["status"].get("observedGeneration") != subject["metadata"]["generation"]:
        return
    for type, field in (("Approved", "approvedVersions"), ("SourceVerified", "verify")):
        if type in conditions and not subject["spec"].get(field):
            yield f"{type} is reported without spec.{field}"
    for rule in subject["spec"].get("conditionRules", []) if subject["kind"] == "Operand" else []:
        gate = _status(conditions, rule["condition"]) if rule.get("gatesReady") else None
        if gate in ("False", "Unknown") and _status(conditions, "Ready") == "True":
            yield f"Ready is True although {rule['condition']} gates it"


def _installed(subject: Object, conditions: dict[str, Object]) -> Iterator[str]:
    if subject["kind"] != "Operand":
        return
    installed = conditions.get("Installed", {})
    reasons = {"True": "Succeeded", "False": "Absent", "Unknown": "LookupFailed"}
    if installed and installed["reason"] != reasons[installed["status"]]:
        yield f"Installed is {installed['status']} for the reason {installed['reason']}"
    if installed.get("status") == "True" and not subject["status"].get("installedVersion"):
        yield "Installed is True without an installedVersion"
    if _status(conditions, "Ready") == "True" and not installed:
        yield "Ready is True without Installed"


def _transitions(current: Object, previous: Object) -> Iterator[str]:
    now, before = _conditions(current), _conditions(previous)
    for type in now.keys() & before.keys():
        same = now[type]["status"] == before[type]["status"]
        if same and now[type].get("lastTransitionTime") != before[type].get("lastTransitionTime"):
            yield f"the transition time of {type} moved although its status held"
    if current["status"].get("observedGeneration", -1) < previous.get("status", {}).get("observedGeneration", -1):
        yield "observedGeneration went down"
    excused = "deletionTimestamp" in current["metadata"] or now.get("Rendered", {}).get("reason") == "RecordLost"
    if _status(before, "Installed") == "True" and not excused:
        if _status(now, "Installed") not in ("True", "Unknown"):
            yield "Installed stopped being True although nothing was uninstalled"
        if not current["status"].get("installedVersion"):
            yield "installedVersion was dropped"
