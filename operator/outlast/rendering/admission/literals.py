"""Writing values and regular expressions in CEL."""

import json
import re
from typing import Any

_COUNT = r"\{(?P<least>\d{1,4})(?:,(?P<most>\d{0,4}))?\}"
_PUNCTUATION = r"\\[ -/:-@\[-`{-~]"
_TOKEN = re.compile(
    rf"""(?P<atom> \[\^?(?:\\[dwsDWS]|{_PUNCTUATION}|[ -Z^-~])+\] | \\[dwsDWS] | {_PUNCTUATION}
                 | [^\\\[\]{{}}()*+?|^$] | (?P<close>\)) )
        (?: (?:[*+?]|{_COUNT}) \?? )?
        | \((?:\?:|(?!\?)) | [|^$] | \\b""",
    re.VERBOSE,
)
_MOST_REPEATS = 1000  # RE2's limit, for nested counts multiplied
_LONGEST = 1000


def literal(value: Any) -> str:
    """A string, number or boolean, or a list of one of those."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def is_exact(value: Any) -> bool:
    """Whether it is a number that CEL compares as Python does."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 2**53


def is_portable(pattern: str) -> bool:
    """Whether Python and RE2, which CEL uses, agree on what the pattern matches among printable ASCII texts."""
    if len(pattern) > _LONGEST or not (pattern.isascii() and pattern.isprintable()):
        return False
    at, of_groups, of_atoms = 0, 1, 1
    while at < len(pattern):
        if not (token := _TOKEN.match(pattern, at)):
            return False
        counts = [count for count in (token["least"], token["most"]) if count]
        if any(count != str(int(count)) for count in counts):  # RE2 reads a{01} as plain text
            return False
        most = max([1, *map(int, counts)])
        of_groups, of_atoms = (of_groups * most, of_atoms) if token["close"] else (of_groups, max(of_atoms, most))
        at = token.end()
    try:
        re.compile(pattern)
    except re.error:
        return False
    return of_groups * of_atoms <= _MOST_REPEATS
