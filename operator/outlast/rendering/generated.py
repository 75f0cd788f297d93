"""Generated values, as a flat map: "secret:NAME", and "crt:NAME", "key:NAME", "ca:NAME" and "cakey:NAME".

Records and annotations hold these keys, so they must never change. `cryptography` loads only with a certificate.
"""

from __future__ import annotations

import base64
import re
import string
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING
from urllib.parse import unquote, unquote_plus

import orjson

from outlast.api import labels, limits
from outlast.api.objects import SECRET, Obj, annotation, clone, group_kind
from outlast.manifests.texts import map_texts

if TYPE_CHECKING:
    from outlast.rendering.certificates import Certificate

CERTIFICATE_PARTS = ("crt", "key", "ca", "cakey")
HIDDEN = "<hidden>"
_WORD = 6
_FEW = 8
_ALPHANUMERIC = frozenset(string.ascii_letters + string.digits)


def encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _texts(secret: Obj) -> dict[str, str]:
    found = {}
    for key, value in (secret.get("data") or {}).items():
        try:
            found[key] = base64.b64decode(value).decode()
        except ValueError:
            continue  # binary, so not generated
    return found


def locate(secret: Obj, generated: Mapping[str, str]) -> None:
    """Annotate a rendered Secret with {id: [data key, characters before, characters after]}."""
    texts, places = _texts(secret), {}
    for id, value in generated.items():
        holders = [(len(text), key) for key, text in texts.items() if value and value in text]
        if holders:
            key = min(holders)[1]
            before, _, after = texts[key].partition(value)
            places[id] = [key, len(before), len(after)]
    if places:
        text = orjson.dumps(places, option=orjson.OPT_SORT_KEYS).decode()
        secret["metadata"].setdefault("annotations", {})[labels.GENERATED] = text


def _places(secret: Obj) -> Iterator[tuple[str, str, int, int]]:
    """Read the annotation that `locate` wrote, and pass over what is malformed.

    Anyone who may edit a live Secret may have changed its annotation.
    """
    try:
        places = orjson.loads(annotation(secret, labels.GENERATED) or "{}")
    except ValueError:
        return
    for id, place in places.items() if isinstance(places, dict) else ():
        match place:
            case [str(key), int(before), int(after)]:
                yield id, key, before, after


def read_back(secret: Obj) -> dict[str, str]:
    """The generated values that a live Secret holds."""
    return prefer_live(secret, secret)


def prefer_live(rendered: Obj, live: Obj) -> dict[str, str]:
    """What a live Secret holds where the rendered one has generated values, if the text around them is the same."""
    ours, theirs, found = _texts(rendered), _texts(live), {}
    for id, key, before, after in _places(rendered):
        own, text = ours.get(key, ""), theirs.get(key, "")
        if len(text) > before + after and text.startswith(own[:before]) and text.endswith(own[len(own) - after :]):
            found[id] = text[before : len(text) - after]
    return found


def names(generated: Mapping[str, str]) -> list[str]:
    return sorted({id.partition(":")[2] for id in generated if id.startswith(("secret:", "crt:"))})


def forget(generated: Mapping[str, str], name: str) -> dict[str, str]:
    """Drop the values of one name, so that they are made anew. A certificate keeps its CA, so its webhook stays up."""
    gone = {f"{part}:{name}" for part in ("secret", "crt", "key")}
    return {id: value for id, value in generated.items() if id not in gone}


def certificate_in(generated: Mapping[str, str], name: str) -> Certificate:
    from outlast.rendering.certificates import Certificate

    return Certificate(*(generated.get(f"{part}:{name}", "") for part in CERTIFICATE_PARTS))


def entries(name: str, certificate: Certificate) -> dict[str, str]:
    return {f"{part}:{name}": text for part, text in zip(CERTIFICATE_PARTS, certificate, strict=True) if text}


def _certificates(generated: Mapping[str, str]) -> dict[str, Certificate]:
    return {id[4:]: certificate_in(generated, id[4:]) for id in generated if id.startswith("crt:")}


def renew_at(generated: Mapping[str, str]) -> float | None:
    if not (held := _certificates(generated)):
        return None
    from outlast.rendering import certificates

    return min(map(certificates.due, held.values()))


def periods(generated: Mapping[str, str]) -> Iterator[tuple[float, float]]:
    """From when until when each certificate is valid, and the CA that signed it."""
    for held in _certificates(generated).values():
        from outlast.rendering import certificates

        yield from certificates.periods(held)


def renew(generated: Mapping[str, str], now: float) -> dict[str, str]:
    """Take each certificate that is due one step on. It needs no template."""
    renewed = dict(generated)
    for name, held in _certificates(generated).items():
        from outlast.rendering import certificates

        renewed |= entries(name, certificates.renew(held, now))
    return renewed


def refresh(objects: list[Obj], old: Mapping[str, str], new: Mapping[str, str]) -> list[Obj]:
    """Objects that were rendered with the `old` values, as they would be with the `new`. Changes no argument."""
    current = {id: new.get(id, value) for id, value in old.items()}
    if current == old:
        return objects
    exact = {old[id]: value for id, value in current.items()}
    swaps = {form(a): form(b) for a, b in exact.items() if _is_distinctive(a) for form in (str, encode, _escaped)}
    # In one pass and longest first, since a CA bundle may contain another value.
    pattern = re.compile("|".join(map(re.escape, sorted(swaps, key=len, reverse=True))) or "(?!)")

    def swap(text: str) -> str:
        return pattern.sub(lambda found: swaps[found[0]], text)

    def swap_secret(secret: Obj) -> Obj:
        secret = clone(secret)
        located = {(key, old[id]) for id, key, _, _ in _places(secret) if id in old}
        for key, text in _texts(secret).items():
            changed = swap(text)
            for value in (value for value in exact if not _is_distinctive(value)):
                if text == value or (key, value) in located:
                    changed = changed.replace(value, exact[value], 1)
            if changed != text:
                secret["data"][key] = encode(changed)
        locate(secret, current)
        return secret

    return [swap_secret(obj) if group_kind(obj) == SECRET else map_texts(obj, swap) for obj in objects]


def _is_distinctive(value: str) -> bool:
    """Whether a value is unusual enough to be replaced wherever it occurs.

    An adopted password such as "admin" or "postgres" may occur in a manifest by chance.
    """
    return len(value) >= 16 or (len(value) >= 8 and not (value.isalpha() and value.islower()))


def _escaped(text: str) -> str:
    return orjson.dumps(text).decode()[1:-1]


def disguises(texts: Iterable[str]) -> list[str]:
    """Each text in the forms in which a message might quote it."""
    forms = (form for text in texts for form in (text, text.strip(), encode(text), _escaped(text), repr(text)[1:-1]))
    return [form for form in dict.fromkeys(forms) if form.strip()]


def can_search(length: int, sensitive: Collection[str]) -> bool:
    """Whether a text of this length is quickly searched for all of these. A tenant chooses both."""
    return len(sensitive) <= limits.SECRET_TEXTS and length * len(sensitive) <= limits.SECRET_SEARCH_CHARS


def found_in(json: bytes, sensitive: Iterable[str]) -> list[str]:
    """Those of the secrets that occur in a string of this JSON."""
    return [text for text in sensitive if orjson.dumps(text)[1:-1] in json]


def reveals(text: str, sensitive: Collection[str]) -> bool:
    """Whether a text may hold a secret: as it is, escaped for a URL, or within base64, as a login often is."""
    runs = (run[: len(run) - (len(run) % 4 == 1)] for run in re.findall("[A-Za-z0-9+/]{8,}", text))
    attempts = (base64.b64decode(f"{run}==").decode(errors="replace") for run in runs)
    decoded = (each for each in attempts if "\N{REPLACEMENT CHARACTER}" not in each)  # a long word decodes to noise
    readings = "\n".join({text, unquote(text), unquote_plus(text), *decoded})
    return not can_search(len(readings), sensitive) or redact(readings, sensitive) != readings


def redact(message: str, sensitive: Iterable[str]) -> str:
    """Hide the secrets in a text.

    A short secret is hidden only as a whole word, or the gaps in other words would spell it.
    """
    for text in sorted(sensitive, key=len, reverse=True):
        if len(text) >= _WORD:
            message = message.replace(text, HIDDEN)
        elif text and text in message:
            message = _without_word(message, text)
    return message


def redact_message(message: str, sensitive: Collection[str]) -> str:
    """As `redact`, in bounded time: what it cannot search, it leaves out."""
    if can_search(len(message), sensitive):
        return redact(message, sensitive)
    if not can_search(0, sensitive):
        return f"{HIDDEN}, since the values hold more than {limits.SECRET_TEXTS:,} secret texts"
    end = limits.SECRET_SEARCH_CHARS // len(sensitive)
    across = (message.find(text, max(end - len(text) + 1, 0), end + len(text) - 1) for text in sensitive if text)
    return redact(message[: min((start for start in across if start >= 0), default=end)], sensitive) + "..."


def _without_word(message: str, word: str) -> str:
    """Hide a text where it is a whole word. Compiling a pattern for each of many words would take too long."""
    if message.count(word) > _FEW:  # and so would a step in Python for each of many places
        return re.sub(rf"{re.escape(word)}(?<![A-Za-z0-9].{{{len(word)}}})(?![A-Za-z0-9])", HIDDEN, message, flags=re.S)
    kept, done, start = [], 0, message.find(word)
    while start >= 0:
        end = start + len(word)
        if _ALPHANUMERIC.isdisjoint(message[start - 1 : start] + message[end : end + 1]):
            kept.append(message[done:start])
            done = end
        start = message.find(word, max(start + 1, done))
    return HIDDEN.join([*kept, message[done:]])
