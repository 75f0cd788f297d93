"""Giving a new render the random values that the Operand already has."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from outlast.api.objects import Obj, clone, digest
from outlast.manifests.scalars import as_text
from outlast.rendering.helm import pems
from outlast.rendering.helm.fields import by_name, is_secret_data, put
from outlast.rendering.helm.output import Manifest, paired
from outlast.rendering.helm.pieces import UNKNOWN, Part, Piece, has_marker, joined, matched, pieces, split
from outlast.rendering.request import Memory, Path

_DISTINCT = 8  # characters from which two equal pieces are one value in two places, and no coincidence


@dataclass(frozen=True)
class Renders:
    real: list[Manifest]
    pinned: list[Manifest]  # of the same inputs
    fresh: list[Manifest]  # pinned, and as at a first install, so that `lookup` does not hide what is random
    exact: bool = True  # False for a chart that fails when pinned: then both are merely a second real render


@dataclass(frozen=True)
class Kept:
    manifests: list[Manifest]
    memory: Memory = field(repr=False)
    secrets: list[str] = field(repr=False)  # the random texts that are in Secrets
    holders: set[int]  # the index of each Secret that has any


@dataclass(frozen=True)
class _Field:
    index: int  # of its object
    path: Path
    id: str
    parts: list[Part]
    is_text: bool
    is_secret: bool


def keep(renders: Renders, memory: Memory | None, live: Callable[[Obj], Obj | None] | None, now: float) -> Kept:
    """The real render with the pieces that `memory` has or, where `live` is given, those of the live objects."""
    found, earlier = _random_fields(renders, memory or {}, live)
    groups: dict[str, list[Piece]] = {}
    for each in found:
        groups.setdefault(each.id, []).extend(pieces(each.parts))
    texts = {piece: text for id, new in groups.items() for piece, text in matched(new, earlier.get(id, ())).items()}
    everything = [piece for group in groups.values() for piece in group]
    same = {piece.text: text for piece, text in texts.items() if len(piece.text) >= _DISTINCT}
    texts = {piece: same[piece.text] for piece in everything if piece.text in same} | texts
    if any("-----BEGIN " in piece.text for piece in everything):
        texts = _with_whole_families(everything, texts, renders.real, now)

    def text_of(piece: Piece) -> str:
        return texts.get(piece, piece.text)

    objects = {index: clone(renders.real[index].obj) for index in {each.index for each in found}}
    for each in found:
        text = joined(each.parts, text_of)
        put(objects[each.index], each.path, text if each.is_text else _value(text))
    hidden = [text_of(piece) for each in found if each.is_secret for piece in pieces(each.parts)]
    return Kept(
        [each._replace(obj=objects.get(index, each.obj)) for index, each in enumerate(renders.real)],
        {id: [[text_of(piece), piece.shape, piece.context] for piece in group] for id, group in groups.items()},
        [text for text in hidden if len(text) >= _DISTINCT and "CERTIFICATE-----" not in text],
        {each.index for each in found if each.is_secret},
    )


def _random_fields(
    renders: Renders, memory: Memory, live: Callable[[Obj], Obj | None] | None
) -> tuple[list[_Field], dict[str, list[Piece]]]:
    """The fields that hold random text, and by their ids the pieces that they had."""
    earlier = {id: [Piece(*piece) for piece in group] for id, group in memory.items()}
    found: list[_Field] = []
    seen: dict[str, int] = {}
    twins = zip(renders.real, paired(renders.real, renders.pinned), paired(renders.real, renders.fresh), strict=True)
    for index, (real, pinned, fresh) in enumerate(twins):
        model = fresh or pinned
        if model is None:
            continue
        identity = model.identity if renders.exact or model.identity == real.identity else real.source
        seen[identity] = seen.get(identity, 0) + 1
        if model.obj is real.obj and (pinned or real).obj is real.obj:
            continue
        owner, random = [identity, seen[identity]], []
        for named, path, value, shape, varies in _differences(real.obj, (pinned or real).obj, model.obj):
            id = digest([owner, [step for step in named if isinstance(step, str)]])
            if varies or id in memory or has_marker(as_text(shape)) or (live and _is_checksum(named, value)):
                parts = _parts(real.obj, path, value, shape, renders.exact)
                found.append(_Field(index, path, id, parts, isinstance(value, str), is_secret_data(real.obj, path)))
                random.append((id, named, shape))
        theirs = by_name(live(real.obj) or {}) if live and random else {}
        for id, named, shape in random:
            if id not in memory and named in theirs:
                path, value = theirs[named]
                earlier.setdefault(id, []).extend(pieces(_parts(real.obj, path, value, shape, renders.exact)))
    return found, earlier


def _differences(real: Obj, pinned: Obj, fresh: Obj) -> Iterator[tuple[Path, Path, Any, Any, bool]]:
    """Each field that is not as in the fresh render: its two paths, its value, its model, and whether it varies now."""
    in_pinned, in_fresh = by_name(pinned), by_name(fresh)
    for named, (path, value) in by_name(real).items():
        _, twin = in_pinned.get(named, (path, value))
        _, model = in_fresh.get(named, (path, twin))
        if model != value:
            yield named, path, value, model, twin != value


def _is_checksum(path: Path, value: Any) -> bool:
    """Whether a field is an annotation that looks like a hash.

    At an install, Helm hashed a random text here. With `lookup` it now hashes another, though nothing changed.
    """
    is_hash = isinstance(value, str) and len(value) >= _DISTINCT and not value.strip("0123456789abcdef")
    return is_hash and path[-3:-1] == ("metadata", "annotations")


def _parts(obj: Obj, path: Path, value: Any, model: Any, exact: bool) -> list[Part]:
    if not isinstance(value, str):
        return [Piece(as_text(value), digest([model]) if exact else UNKNOWN)]
    return split(value, as_text(model), encoded=is_secret_data(obj, path), shape=None if exact else UNKNOWN)


def _value(text: str) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    return text


def _with_whole_families(
    everything: list[Piece], texts: Mapping[Piece, str], real: list[Manifest], now: float
) -> dict[Piece, str]:
    """The texts to keep, with each family of certificates either whole and for the same names, or left out."""
    from outlast.rendering import pki
    from outlast.rendering.helm import families

    first = {piece: block for piece in everything if (block := next(pems.blocks(piece.text), None))}
    kept = {first[piece]: found for piece in first if piece in texts and (found := list(pems.blocks(texts[piece])))}

    def fits(family: families.Family) -> bool:
        if not all(block in kept for block in (*family.certificates, *family.keys)):
            return False
        old = [found for block in family.certificates if (found := pki.certificate(kept[block][0]))]
        if list(map(families.names, old)) != list(map(families.names, family.certificates.values())):
            return False
        if family.has_root:
            return True
        # Only Helm can sign for this issuer, so a render is what renews it, and what follows a new issuer.
        given = filter(None, map(pki.certificate, pems.blocks([each.obj for each in real])))
        issuers = [each for each in given if pki.has_signed(each, family.top)]
        due = families.Family(dict(zip(family.certificates, old, strict=True))).due
        return now < due and old[0].issuer == family.top.issuer and all(pki.has_signed(i, old[0]) for i in issuers)

    for family in families.families(first.values()):
        if not fits(family):
            for block in (*family.certificates, *family.keys):
                kept.pop(block, None)

    def text_of(piece: Piece, block: str) -> str:
        """The kept blocks in the new render's form, since a later chart may indent them differently."""
        if piece in texts and len(list(pems.blocks(piece.text))) > 1:
            return texts[piece]
        own = list(pems.blocks(texts.get(piece)))  # one place may hold a bundle where another holds its first member
        text: str = pems.swapped(piece.text, {pems.fingerprint(block): own or kept[block]})
        return text

    others = {piece: text for piece, text in texts.items() if piece not in first}
    return others | {piece: text_of(piece, block) for piece, block in first.items() if block in kept}
