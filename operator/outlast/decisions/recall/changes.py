"""What a revision changed, and who changed it, for the history and its Event.

Whoever may view an Operand reads both, so a value that may be a secret is known here only by its digest.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import unquote

import jsonpointer
import orjson

from outlast.api import labels, limits
from outlast.api.conditions import printable
from outlast.api.objects import Obj, Ref, dig, digest
from outlast.api.operand import OperandSpec
from outlast.api.record import Change, Given, Record, Revision
from outlast.api.times import claimed_epoch
from outlast.decisions.operand.proposals import CERTIFICATE, REQUEST, WITHDRAWAL, Proposal
from outlast.rendering import documents, generated
from outlast.rendering.request import SourcedValue

Path = tuple[str, ...]
Writers = Mapping[str, Sequence[Obj]]  # managedFields, by "" for the Operand and by "Secret NAME" for a source

_SHOWN = 12  # changes of one revision
_CHARS = 80  # of one value
_MOST_SECRETS = 256  # with more, no value is shown, since each would have to be searched for every one
_LOGIN = re.compile(r"://[^/\s]*@|-----BEGIN")
_RANGE = '["version"]'  # of spec.version, which renders nothing but tells who asked for another version
_UNKNOWN = "?"
_ABSENT = Given(text="")


def given(
    spec: OperandSpec, sourced: Sequence[SourcedValue], sensitive: Sequence[str], parameters: Obj | None = None
) -> dict[str, Given]:
    """All that a tenant has put into a render, by the JSON of its path in the spec."""
    marked = _marked_secret(parameters)
    found: dict[Path, Given] = {}
    for path, value in _tracked(spec.values):
        may_show = len(sensitive) <= _MOST_SECRETS and marked.isdisjoint(path) and not isinstance(value, dict)
        found["values", *path] = _given(path, value, sensitive) if may_show else Given(digest=digest(value))
    for entry, value in zip(spec.values_from, sourced, strict=False):
        path = ("values",) if entry.path == documents.WHOLE else ("values", *entry.path.split("."))
        is_hidden = value.secret or entry.path == documents.WHOLE or not marked.isdisjoint(path)
        is_hidden = is_hidden or len(sensitive) > _MOST_SECRETS
        each = Given(digest=digest(value.text)) if is_hidden else _given(path, value.text, sensitive)
        source = f"{entry.kind} {entry.name}"
        found[(*path, source) if entry.path == documents.WHOLE else path] = each.but(source=source, key=entry.key)
    own = spec.model_dump(mode="json", by_alias=True, include={"patches", "availability"}, exclude_defaults=True)
    found |= {path: _given(path, value, ()) for path, value in _leaves({"availability": own.get("availability", {})})}
    found["version",] = Given(text=spec.version or "")
    if "patches" in own:
        found["patches",] = Given(digest=digest(own["patches"]))
    return {orjson.dumps(path).decode(): each for path, each in found.items()}


def with_values_noted(record: Record) -> Record:
    """Give a revision from an earlier release of outlast the values of the record's spec, before that changes."""
    current = record.current
    if current is None or current.given is not None or not current.is_rendered or record.failure:
        return record
    spec = record.operand_spec
    unread = [SourcedValue(entry.path, "", secret=True) for entry in spec.values_from]
    noted = {id: g.but(digest=_UNKNOWN) if g.source else g for id, g in given(spec, unread, current.sensitive).items()}
    return record.but(current=current.but(given=noted))


def _marked_secret(parameters: Obj | None) -> set[str]:
    """The names, old ones too, of the parameters that are or hold what their schema calls writeOnly or a password."""
    marked: set[str] = set()
    followed: set[tuple[str, Path]] = set()  # a schema may refer to itself
    entered: set[int] = set()
    waiting: list[tuple[Any, Path]] = [(parameters, ())]  # each part, with the names of the parameter that it is for
    while waiting:
        schema, names = waiting.pop()
        if isinstance(schema, list):
            waiting += ((part, names) for part in schema)
        elif isinstance(schema, dict):
            if schema.get("writeOnly") is True or schema.get("format") == "password":
                marked.update(names)
            for keyword, part in schema.items():
                if keyword in ("properties", "$defs", "definitions") and isinstance(part, dict):
                    if id(part) not in entered:
                        entered.add(id(part))
                        is_named = keyword == "properties"  # a definition takes its names from what refers to it
                        waiting += ((sub, (name, *_old_names(sub)) if is_named else ()) for name, sub in part.items())
                elif keyword == "$ref" and isinstance(part, str) and (part, names) not in followed:
                    followed.add((part, names))
                    waiting.append((_target(parameters, part), names))
                elif isinstance(part, dict | list):
                    waiting.append((part, names))
    return marked


def _old_names(schema: Any) -> Iterator[str]:
    given = dig(schema, "x-renamed-from")
    return (old.rpartition(".")[2] for old in (given if isinstance(given, list) else [given]) if isinstance(old, str))


def _target(parameters: Obj | None, reference: str) -> Any:
    """The part of the schema that a `$ref` points to, or None."""
    with suppress(jsonpointer.JsonPointerException):
        return jsonpointer.resolve_pointer(parameters, unquote(reference.partition("#")[2]))
    return None


def _tracked(values: Obj) -> list[tuple[Path, Any]]:
    """Each value with its path or, where they are too many, each at the top, or else all as one.

    A path repeats the names above it, so without a limit the paths could take the square of the values' size.
    """
    tops = (((name,), value) for name, value in values.items())
    for candidates in (_leaves(values), tops):
        taken: list[tuple[Path, Any]] = list(islice(candidates, limits.TRACKED_VALUES + 1))
        chars = sum(len(str(name)) for path, _ in taken for name in path)
        if len(taken) <= limits.TRACKED_VALUES and chars <= limits.TRACKED_PATH_CHARS:
            return taken
    return [((), values)]


def _leaves(values: Obj, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*path, name))
        else:
            yield (*path, name), value


def _given(path: Path, value: Any, sensitive: Sequence[str]) -> Given:
    text = orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    is_named_so = documents.names_a_secret(path) and not isinstance(value, bool)
    holds_one = isinstance(value, list) and documents.names_a_secret([text])
    if is_named_so or holds_one or _LOGIN.search(text) or generated.reveals(text, sensitive):
        return Given(digest=digest(value))
    return Given(text=text) if len(text) <= _CHARS else Given(text=text[: _CHARS - 3] + "...", digest=digest(value))


def sources_changed(before: Revision | None, after: Revision) -> set[str]:
    """The Secrets and ConfigMaps whose writers `explained` would like to know, as "Secret NAME"."""
    if before is None:
        return set()
    old = before.given or {}
    changed = {each.source for id, each in (after.given or {}).items() if each.source and each != old.get(id)}
    return changed | set(_configuration(before, after))


def explained(record: Record, before: Revision | None, proposal: Proposal, writers: Writers) -> Record:
    """The record with the story of its latest entry in the history, which is that of the proposal."""
    after = proposal.revision
    assert after
    found = list(_changes(before, after, writers)) if before else []
    triggers, managers = [trigger for trigger, _, _ in found], [name for _, _, names in found for name in names]
    if before is None:
        triggers, managers = ["Install"], _owners(writers.get("", ()), ("spec", "package"))
    elif proposal.cause is REQUEST:
        triggers, managers = ["Rollback"], _owners(writers.get("", ()), ("metadata", "annotations", labels.ROLLBACK))
    elif after.restored:
        triggers, managers = ["Withdrawal" if proposal.cause is WITHDRAWAL else "Rollback"], []
    elif not found:
        triggers = ["Certificate" if proposal.cause is CERTIFICATE else "Retry" if proposal.offer else "Configuration"]
    changes = [change for _, change, _ in found[:_SHOWN]]
    if len(found) > _SHOWN:
        changes.append(Change(what=f"and {len(found) - _SHOWN} more"))
    story = {"triggers": list(dict.fromkeys(triggers)), "changes": changes, "managers": sorted(set(managers))}
    return record.but(history=[record.history[0].but(**story), *record.history[1:]])


def told(record: Record, headline: str) -> str:
    """The message of the Event for the latest revision."""
    past = record.history[0]
    changes = "; ".join(describe(c.what, c.old, c.new) for c in past.changes if c.what != "version")
    return headline + f": {changes}" * bool(changes) + f" (by {', '.join(past.managers)})" * bool(past.managers)


def describe(what: str, old: str | None, new: str | None) -> str:
    return what if old is None and new is None else f"{what}: {old or 'unset'} -> {new or 'unset'}"


def _changes(before: Revision, after: Revision, writers: Writers) -> Iterator[tuple[str, Change, list[str]]]:
    own = writers.get("", ())
    if before.version != after.version:
        # A range follows releases by itself, so its owner is the cause only if they have changed it.
        is_asked = before.given and after.given and before.given.get(_RANGE) != after.given.get(_RANGE)
        managers = _owners(own, ("spec", "version")) if is_asked else []
        yield "Version", Change(what="version", old=before.version, new=after.version), managers
    elif before.template != after.template and before.is_rendered:
        yield "Template", Change(what="the template was edited"), []
    if before.given is not None and after.given is not None:
        for id in sorted((before.given.keys() | after.given.keys()) - {_RANGE}):
            old, new = before.given.get(id, _ABSENT), after.given.get(id, _ABSENT)
            if _stamp(old) != _stamp(new) and not (old.digest == _UNKNOWN and old.source == new.source):
                yield _of_value(tuple(orjson.loads(id)), old, new, writers, before.started)
    for source in _configuration(before, after):
        managers = _owners(writers.get(source, ()), ("data",))
        yield "Configuration", Change(what=source), managers
    old_shapes, new_shapes = ({shape.name: shape.digest for shape in each.policies} for each in (before, after))
    for name in sorted(old_shapes.keys() | new_shapes.keys()):
        if old_shapes.get(name) != new_shapes.get(name):
            how = "now applies" if name not in old_shapes else "changed" if name in new_shapes else "no longer applies"
            yield "Policy", Change(what=f"OperandPolicy {name} {how}"), []
    rotated = [name for name, token in after.rotations.items() if before.rotations.get(name) != token]
    if rotated and not after.restored:
        managers = _owners(own, ("metadata", "annotations", labels.ROTATE))
        yield from (("Rotation", Change(what=printable(f"{name} was rotated")), managers) for name in rotated)


def _stamp(value: Given) -> tuple[str, ...]:
    """What to compare a value by. It is the same for the same value, whether or not that may be shown."""
    content = value.digest or (value.text and digest(orjson.loads(value.text))) or ""
    return content, value.source, value.key


def _of_value(path: Path, old: Given, new: Given, writers: Writers, since: float) -> tuple[str, Change, list[str]]:
    source, own = new.source or old.source, writers.get("", ())
    name = ".".join(step for step in path if step != source)
    what = printable(f"{name} from {source}" if source else name)
    if new.source and (old.source, old.key) == (new.source, new.key):
        trigger, managers = source.partition(" ")[0], _owners(writers.get(source, ()), ("data", new.key))
    elif source:
        trigger, managers = "Values", _owners(own, ("spec", "valuesFrom"), since=since)
    elif new is _ABSENT:  # nobody owns a field that is gone
        trigger, managers = "Values", _owners(own, ("spec",), since=since)
    else:
        trigger, managers = "Values", _owners(own, ("spec", *path))
    if old.text is None or new.text is None:
        return trigger, Change(what=what), managers
    return trigger, Change(what=what, old=printable(old.text) or None, new=printable(new.text) or None), managers


def _configuration(before: Revision, after: Revision) -> Iterator[str]:
    for id, stamp in after.watched.items():
        if before.watched.get(id, stamp) != stamp:
            _, kind, _, name = Ref.from_id(id)
            yield f"{kind} {name}"


def _owners(entries: Sequence[Obj], path: Path, since: float = 0) -> list[str]:
    """Of the field managers that own this path, the one that wrote last, unless that was before `since`."""
    owning = [
        (claimed_epoch(entry["time"]), entry["manager"])
        for entry in entries
        if entry.get("time") and entry.get("manager") and _owns(entry.get("fieldsV1") or {}, path)
    ]
    return [printable(name) for time, name in sorted(owning)[-1:] if time > since]


def _owns(fields: Obj, path: Path) -> bool:
    """Whoever applies a Secret's stringData is recorded as the owner of that, although the server stores it as data."""
    forms = (path, ("stringData", *path[1:])) if path[0] == "data" else (path,)
    return any(dig(fields, *(f"f:{step}" for step in form)) is not None for form in forms)
