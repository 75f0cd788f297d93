"""What an Operand publishes, and what another may take from it."""

from collections.abc import Mapping

from outlast.api.errors import DependencyNotReady, InvalidValues
from outlast.api.objects import Obj, Ref, condition_of, dig, is_terminating
from outlast.api.operand import ValueSource
from outlast.api.record import Published, Record, Revision
from outlast.decisions.operand import lingering
from outlast.rendering import generated
from outlast.rendering.request import SourcedValue


def targets(revision: Revision, live: Mapping[Ref, Obj]) -> dict[str, list[Obj]]:
    """For each output that is read from a live object, the objects that match its target."""
    return {
        name: [obj for ref, obj in live.items() if output.target.matches(ref.group, ref.kind, ref.name)]
        for name, output in revision.outputs.items()
        if output.target and output.target.kind != "Secret"
    }


def published(record: Record, revision: Revision, read: Mapping[str, Published]) -> dict[str, Published]:
    """The revision's outputs with their values. `read` is what was read from live objects.

    An output whose object gives nothing for a while keeps its last value.
    """
    outputs, sensitive = {}, [*revision.sensitive, *lingering.secrets_of(record)]
    is_opaque = any(entry.is_opaque and _is_read(revision, Ref.from_id(id)) for id, entry in record.inventory.items())
    for name, output in revision.outputs.items():
        found = Published(text=output.value) if output.value is not None else read.get(name) or Published()
        if found.text is None and (last := record.outputs.get(name)) and last.text is not None:
            outputs[name] = last.but(sensitive=last.sensitive or output.sensitive)
            continue
        holds_secret = found.text is not None and generated.reveals(found.text, sensitive)
        holds_secret = holds_secret or (is_opaque and output.value is None)
        problem = "" if output.sensitive else generated.redact_message(found.problem, sensitive)
        outputs[name] = Published(text=found.text, sensitive=output.sensitive or holds_secret, problem=problem)
    return outputs


def _is_read(revision: Revision, ref: Ref) -> bool:
    return any(each.target and each.target.matches(ref.group, ref.kind, ref.name) for each in revision.outputs.values())


def shown(record: Record) -> dict[str, str] | None:
    """What goes into `status.outputs`."""
    return {name: o.text for name, o in record.outputs.items() if o.text is not None and not o.sensitive} or None


def renewed(revision: Revision, today: Mapping[str, str]) -> Revision:
    """The revision with today's generated values in its outputs."""
    exact = {old: today.get(id, old) for id, old in revision.generated.items()}

    def swapped(text: str) -> str:
        (holder,) = generated.refresh([{"apiVersion": "", "kind": "", "text": text}], revision.generated, today)
        return exact.get(text) or holder["text"]

    changed = {n: o.model_copy(update={"value": swapped(o.value)}) for n, o in revision.outputs.items() if o.value}
    return revision.but(outputs=revision.outputs | changed) if changed else revision


def has_gone_back(producer: Obj) -> bool:
    """Whether it is healthy after a rollback. It is not Ready then, but a password that it rotated must be followed."""
    ready, healthy = condition_of(producer, "Ready"), condition_of(producer, "Healthy")
    return (dig(ready, "reason"), dig(healthy, "status")) == ("RolledBack", "True")


def take(source: ValueSource, producer: Obj | None, record: Record | None) -> SourcedValue:
    """The value for an entry of `valuesFrom`. Raises DependencyNotReady while waiting can cure its absence."""
    subject = f"it takes {source.key} from Operand {source.name}"
    if producer is None or is_terminating(producer):
        raise DependencyNotReady(f"{subject}, which {'is being deleted' if producer else 'does not exist'}")
    latest = (dig(producer, "status", "history") or [{}])[0].get("revision", 0)
    is_current = record is not None and latest <= (record.history[0].number if record.history else 0)
    outputs = record.outputs if record and is_current else {}
    if output := outputs.get(source.key):
        if output.text is None:
            raise DependencyNotReady(
                f"{subject}, which has no value for it yet{output.problem and ': '}{output.problem}"
            )
        return SourcedValue(source.path, output.text, secret=output.sensitive)
    revision = record.current if record and is_current else None
    is_ready = dig(condition_of(producer, "Ready"), "status") == "True"
    if revision and revision.is_rendered and revision.settled and is_ready and source.key not in revision.outputs:
        offered = ", ".join(sorted(revision.outputs)) or "none"
        raise InvalidValues(f"valuesFrom: Operand {source.name} has no output {source.key}; it has {offered}")
    raise DependencyNotReady(f"{subject}, which is not Ready")
