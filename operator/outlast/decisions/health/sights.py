"""What a condition rule is shown of an object."""

from collections.abc import Sequence
from typing import Any

import orjson

from outlast.api.objects import Obj, Ref
from outlast.api.record import Record
from outlast.api.rules import ConditionRule
from outlast.manifests.texts import map_texts
from outlast.rendering.generated import HIDDEN, can_search, found_in, redact

_DISTINCT = 8  # a shorter secret, such as "True", is likelier to be in a status by chance
_CHARS_A_TRY = 64  # searching one string for one secret takes as long as so many characters do


class Sights:
    """A tenant's rule sees no secret that the template has put into an object.

    Hiding it in the rule's message would come too late, since CEL can spell a text out or test it letter by letter.
    """

    def __init__(self, trusted: Sequence[ConditionRule], record: Record) -> None:
        self._trusted, self._record = trusted, record
        self._masked: dict[Ref, Obj] = {}

    def of(self, rule: ConditionRule, ref: Ref, obj: Obj) -> Obj:
        if rule in self._trusted:
            return obj
        if ref not in self._masked:
            entry = self._record.inventory.get(ref.id)
            sensitive = {text for revision in self._record.revisions for text in revision.sensitive}
            sensitive.update(entry.lingering if entry else ())
            self._masked[ref] = _masked(obj, sensitive, is_opaque=entry is not None and entry.is_opaque)
        return self._masked[ref]


def _masked(obj: Obj, sensitive: set[str], *, is_opaque: bool) -> Obj:
    """The object with these secrets hidden. Where the search would take too long, every string is hidden."""
    whole, present, distinct = orjson.dumps(obj) if sensitive else b"", None, None
    if not is_opaque and can_search(len(whole), sensitive):
        if not (found := found_in(whole, sensitive)):
            return obj
        if can_search(whole.count(b'"') * _CHARS_A_TRY, found):
            present, distinct = found, [text for text in found if len(text) >= _DISTINCT]
    hidden = {part: _hide(value, distinct if part == "status" else present) for part, value in obj.items()}
    named = {field: obj["metadata"][field] for field in ("name", "namespace") if field in obj["metadata"]}
    return hidden | {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": hidden["metadata"] | named}


def _hide(value: Any, texts: list[str] | None) -> Any:
    """Hide these texts in each string or, with None, each string whole."""
    return map_texts(value, lambda text: HIDDEN if texts is None else redact(text, texts))
