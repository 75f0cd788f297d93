"""Noticing that a record is lost or out of date, and making one from the objects that carry the Operand's labels."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import filterfalse

import orjson

from outlast.api import labels, limits
from outlast.api.base import SEMVER
from outlast.api.errors import InvalidValues
from outlast.api.objects import (
    CLAIM,
    JOB,
    SECRET,
    Obj,
    annotation,
    controller_of,
    dig,
    group_kind,
    has_finalizer,
    ref_of,
)
from outlast.api.record import Change, Past, Record, Revision
from outlast.api.times import epoch_of
from outlast.decisions import fields
from outlast.decisions.grants import templates_run
from outlast.decisions.health.builtin import assess
from outlast.decisions.hooks import runs
from outlast.decisions.operand import inventory, lingering, revisions
from outlast.decisions.operand.facts import Observation
from outlast.decisions.ownership import holds, is_sealed, was_labelled_by_outlast
from outlast.manifests.ordering import in_apply_order, is_kept
from outlast.rendering import generated

_TOKEN = 64  # characters, above those of `outlast rotate`


def is_lost_or_stale(seen: Observation) -> bool:
    """Whether the Operand or its objects show that the record is missing, or is older than what runs.

    The finalizer goes on just before the first record is written, and the status is written after each record. So a
    finalizer without a record, or a status with a later revision than the record has, proves it.
    """
    shown = seen.shown.get("history")
    if not seen.is_stored:
        return seen.has_strangers or has_finalizer(seen.operand) or bool(shown)
    recorded = seen.record.history[0].number if seen.record.history else 0
    return seen.has_strangers or bool(shown and shown[0]["revision"] > recorded)


def requested_rotations(record: Record) -> dict[str, str]:
    with suppress(orjson.JSONDecodeError):
        asked = orjson.loads(record.annotations.get(labels.ROTATE, "{}"))
        if isinstance(asked, dict):
            return {name: str(token) for name, token in asked.items()}
    raise InvalidValues(f"the annotation {labels.ROTATE} is not a JSON object; remove it, and use `outlast rotate`")


def rotations_in_force(record: Record) -> dict[str, str]:
    """The tokens that have been acted on or are asked for. An ordinary request for a generated value always passes."""
    tokens = record.rotations | requested_rotations(record)
    if sum(len(name) + len(token) for name, token in tokens.items()) > limits.ROTATION_BYTES:
        known = {id.partition(":")[2] for id in record.generated}
        if any(name not in known or len(token) > _TOKEN for name, token in tokens.items() - record.rotations.items()):
            raise InvalidValues(
                f"the names and tokens of the annotation {labels.ROTATE}, with its earlier ones, take more than "
                f"{limits.ROTATION_BYTES // limits.KIB} KiB; remove it, and use `outlast rotate`"
            )
    return tokens


def rotations_due(record: Record, tokens: Mapping[str, str]) -> list[str]:
    """The names that the next render gives new values. A request that a new Operand was created with is an old one."""
    if record.current is None and not record.rebuilt:
        return []
    return [name for name, token in tokens.items() if record.rotations.get(name) != token]


def rebuilt(old: Record, found: list[Obj], shown: Obj, now: float) -> Record:
    """A record that describes what runs.

    `old` is empty or out of date, `found` are the labelled objects, and `shown` is the Operand's status.
    Where only kept objects remain, an earlier Operand was deleted, and nothing runs.
    """
    history = max(old.history, _history(shown), key=lambda entries: entries[0].number if entries else 0)
    if not found:
        return old.but(history=revisions.superseded(history))
    # Anyone can put these labels on an object of their own, so what lies in another namespace is not believed.
    trusted = [obj for obj in found if obj["metadata"].get("namespace") in (None, old.namespace) and not is_sealed(obj)]
    asked: dict[str, str] = {}
    with suppress(InvalidValues):  # the pass reports it
        asked = requested_rotations(old)
    values = old.generated
    for name in (name for name, token in asked.items() if old.rotations.get(name) != token):
        values = generated.forget(values, name)
    for secret in (obj for obj in trusted if group_kind(obj) == SECRET):
        values = values | generated.read_back(secret)
    current = _running([obj for obj in trusted if not _is_hook(obj)], values, history, now)
    if current:  # or a forged status would lift a revocation, and show a secret to a rule
        sensitive = list(dict.fromkeys((*current.sensitive, *lingering.all_secrets(old))))
        current = current.but(former=templates_run(old), sensitive=sensitive)
    record = with_found(old, found)
    hooks = (obj for obj in found if _is_hook(obj) and not is_sealed(obj))
    record = runs.entered(record.but(current=current), hooks).but(
        hook_run=None,
        previous=None,
        failure=None,
        upgrade=None,
        outputs={},
        generated=values,
        rotations=old.rotations | asked,  # an old request must not make a new password now
        history=revisions.superseded(history, sparing=current.number if current else None),
        rebuilt=True,
    )
    return revisions.conclude(record, current, "Healthy", None) if current and current.settled else record


def known_namespaces(record: Record, operand: Obj | None, visited: Iterable[str] = ()) -> set[str]:
    """Where the record, the status or a render knows of objects. "" stands for the cluster-scoped ones."""
    shown = (entry.get("namespace", "") for entry in dig(operand, "status", "objects") or ())
    return {"", record.namespace, *(ref.namespace for ref in record.entries()), *shown, *visited}


def believer(record: Record, operand: Obj | None, visited: Iterable[str] = ()) -> Callable[[Obj], bool]:
    """Tells which of the objects with the Operand's labels a record may take in.

    Another namespace counts only if it is among the `known_namespaces`: whoever may create an object can give it every
    mark. With no Operand to ask, a command shows its user what was found.
    """
    known = known_namespaces(record, operand, visited)

    def is_believed(obj: Obj) -> bool:
        # Controllers copy labels and annotations to what they make: Endpoints, ReplicaSets, ControllerRevisions.
        if controller_of(obj) or annotation(obj, labels.DIGEST) is None:
            return False
        if is_sealed(obj):  # it must still be adopted, but shows that there is data which a new password may not fit
            is_new = ref_of(obj).namespace == record.namespace and ref_of(obj).id not in record.inventory
            return is_new and operand is not None and was_labelled_by_outlast(obj)
        if ref_of(obj).id in record.inventory:
            return holds(record, obj)
        return was_labelled_by_outlast(obj) and (operand is None or ref_of(obj).namespace in known)

    return is_believed


def with_found(record: Record, found: list[Obj]) -> Record:
    """Enter these live objects in the inventory. A sealed one stays pending, and so is not yet the Operand's."""
    return inventory.confirmed(inventory.entered(record, found, reachable=True), filterfalse(is_sealed, found))


def _is_hook(live: Obj) -> bool:
    return annotation(live, labels.HOOK_RUN) is not None


def why_value_is_missing(record: Record) -> str:
    """Say why a rebuilt record lacks a generated value that stored data may depend on."""
    kept = sorted((ref for ref, entry in record.entries().items() if entry.keep), key=lambda r: r.group_kind != CLAIM)
    if record.current or record.history or not kept:
        return "the record is lost"
    return f"{kept[0]} was kept from an earlier Operand of this name"


def _history(shown: Obj) -> list[Past]:
    return [
        Past(
            number=entry["revision"],
            version=entry["version"],
            started=epoch_of(entry["startedAt"]),
            outcome=entry["outcome"],
            cause=entry.get("cause"),
            triggers=entry.get("triggers", []),
            changes=[Change(what=c["what"], old=c.get("from"), new=c.get("to")) for c in entry.get("changes", ())],
            managers=entry.get("changedBy", []),
        )
        for entry in shown.get("history") or ()
    ]


def _running(objects: list[Obj], values: dict[str, str], history: list[Past], now: float) -> Revision | None:
    """The revision that these live objects amount to, with the version that most of them state.

    It counts as settled, and so as something to go back to, only on evidence that it is or was healthy.
    """
    in_use = [obj for obj in objects if not is_kept(obj)]
    up_to_date = [obj for obj in in_use if group_kind(obj) != JOB]  # a finished Job keeps the version that it ran under
    stated = (annotation(obj, labels.VERSION) or "" for obj in up_to_date or in_use)
    versions = Counter(each for each in stated if len(each) <= limits.VERSION_CHARS and re.fullmatch(SEMVER, each))
    if not versions:
        return None
    version = versions.most_common(1)[0][0]
    latest = history[0] if history and history[0].version == version else None
    was_healthy = latest is not None and latest.outcome == "Healthy"
    is_healthy = len(versions) == 1 and all(assess(obj).state == "Healthy" for obj in objects)
    return Revision(
        number=latest.number if latest and latest.outcome in ("Healthy", "Progressing") else 0,
        version=version,
        objects=in_apply_order([as_applied(obj) for obj in objects]),
        generated=values,
        sensitive=generated.disguises(values.values()),
        started=now,
        settled=was_healthy or is_healthy,
    )


def as_applied(live: Obj) -> Obj:
    """The fields that outlast owns or, where a restore from backup has dropped that knowledge, all of them."""
    owned = fields.Owners.of(live).ours
    body = fields.extract(live, owned) if owned else {key: value for key, value in live.items() if key != "status"}
    metadata = {key: value for key, value in live["metadata"].items() if key in ("name", "namespace")}
    for part in ("labels", "annotations", "finalizers"):
        if value := body.get("metadata", {}).get(part):
            metadata[part] = value
    return {**body, "apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata}
