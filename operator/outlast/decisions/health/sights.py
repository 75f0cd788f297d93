"""What a condition rule is shown of an object."""

from collections.abc import Sequence
from typing import Any

import orjson

from outlast.api.objects import Obj, Ref
from outlast.api.record import Revision
from outlast.api.rules import ConditionRule
from outlast.rendering.generated import redact

_DISTINCT = 8  # a shorter secret, such as "True", is likelier to be in a status by chance


class Sights:
    """A tenant's rule sees no secret that the template has put into an object.

    Hiding it in the rule's message would come too late, since CEL can spell a text out or test it letter by letter.
    """

    def __init__(self, trusted: Sequence[ConditionRule], revisions: Sequence[Revision]) -> None:
        self._trusted, self._revisions = trusted, revisions
        self._masked: dict[Ref, Obj] = {}

    def of(self, rule: ConditionRule, ref: Ref, obj: Obj) -> Obj:
        if rule in self._trusted:
            return obj
        if ref not in self._masked:
            self._masked[ref] = _masked(obj, {text for revision in self._revisions for text in revision.sensitive})
        return self._masked[ref]


def _masked(obj: Obj, sensitive: set[str]) -> Obj:
    whole = orjson.dumps(obj) if sensitive else b""
    if not (present := [text for text in sensitive if orjson.dumps(text)[1:-1] in whole]):
        return obj
    distinct = [text for text in present if len(text) >= _DISTINCT]
    hidden = {part: _hide(value, distinct if part == "status" else present) for part, value in obj.items()}
    named = {field: obj["metadata"][field] for field in ("name", "namespace") if field in obj["metadata"]}
    return hidden | {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": hidden["metadata"] | named}


def _hide(value: Any, texts: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _hide(item, texts) for key, item in value.items()}
    if isinstance(value, list):
        return [_hide(item, texts) for item in value]
    return redact(value, texts) if isinstance(value, str) else value
