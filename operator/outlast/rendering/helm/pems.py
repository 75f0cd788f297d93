"""Finding and replacing certificates and keys wherever a chart put them: plain, indented, escaped or in base64."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from outlast.manifests.texts import map_texts
from outlast.rendering.generated import encode
from outlast.rendering.helm.fields import decoded

_BLOCK = re.compile(
    r"-----BEGIN (?P<label>CERTIFICATE|[A-Z ]*PRIVATE KEY)-----(?P<break>(?:\\n|\s)++)"
    r"(?P<body>[A-Za-z0-9+/=\s\\]+)-----END (?P=label)-----"
)
_BREAK = re.compile(r"\\n|\s")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{160,}={0,2}")  # the shortest key takes more

Swaps = Mapping[str, Sequence[str]]  # by a block's fingerprint, the blocks that take its place


def blocks(node: Any) -> Iterator[str]:
    """Each block in any string of some data, in the usual form."""
    if isinstance(node, str):
        yield from map(_canonical, _BLOCK.finditer(node))
        for run in _BASE64.findall(node):
            yield from blocks(decoded(run))
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from blocks(child)


def fingerprint(block: str) -> str:
    return hashlib.sha256(_BREAK.sub("", block).encode()).hexdigest()[:24]


def swapped(node: Any, swaps: Swaps) -> Any:
    """A copy of some data with the blocks replaced, each in the form in which it stood."""
    return map_texts(node, lambda text: _swapped_text(text, swaps))


def _swapped_text(node: str, swaps: Swaps) -> str:
    def swap_encoded(run: re.Match[str]) -> str:
        text = decoded(run[0])
        return run[0] if text is None or (changed := _swapped_text(text, swaps)) == text else encode(changed)

    pieces, done = [], 0
    for found in _BLOCK.finditer(node):
        if (new := swaps.get(fingerprint(found[0]))) is not None:
            before = node[done : found.start()]
            text = "".join(new).strip().replace("\n", found["break"])
            pieces += [before if new else before.removesuffix(found["break"]), text]
            done = found.end()
    return _BASE64.sub(swap_encoded, "".join((*pieces, node[done:])))


def _canonical(found: re.Match[str]) -> str:
    body = _BREAK.sub("", found["body"])
    lines = "".join(f"{body[start : start + 64]}\n" for start in range(0, len(body), 64))
    return f"-----BEGIN {found['label']}-----\n{lines}-----END {found['label']}-----\n"
