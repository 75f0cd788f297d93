"""Rewriting a chart's text so that each random function gives a fixed marker.

A render of the pinned chart depends on its inputs alone. Where it differs from the real render, the real one is random,
and the pinned text says what that random text was made from. Only the real render is ever applied.
"""

import re
from collections.abc import Iterator
from typing import Any

from outlast.manifests.texts import map_texts

# A letter for the function, then its arguments in hex. It survives upper and lower, and is plain text in any YAML.
MARKER = re.compile(r"qz[a-z][0-9a-f]*zq", re.IGNORECASE)

# A length is left out, so that a password and its hashes stay when a later chart would make a longer one.
# Each stand-in takes the arguments of its function, also from a pipe. Backticks are safe in both of YAML's quotes.
_STAND_INS = {
    **dict.fromkeys(("randAlpha", "randAlphaNum", "randAscii", "randNumeric"), "or `qzrzq`"),
    **dict.fromkeys(
        (f"gen{what}{how}" for what in ("CA", "SelfSignedCert", "SignedCert") for how in ("", "WithKey")),
        "dict `Cert` `qzczq` `Key` `qzkzq`",
    ),
    "randBytes": "or `qzbzq`",
    "uuidv4": "(print `qzuzq`)",
    "genPrivateKey": "printf `qzk%xzq`",
    "htpasswd": "printf `%v:qzh%xzq`",
    "bcrypt": "printf `qzh%xzq`",
    "encryptAES": "printf `qze%x%xzq`",
    "randInt": "add 7000000",
    "shuffle": "printf `qzs%xzq`",
    "now": "(toDate `2006-01-02T15:04:05` `1999-03-04T05:06:07`)",
}
RANDOM = frozenset(_STAND_INS)
_WATCHED = re.compile("|".join((*_STAND_INS, "lookup")))
_TOKEN = re.compile(
    r"""(?P<end>}})|/\*.*?\*/|(?P<text>"(?:\\.|[^"\\\n])*"|`[^`]*`)|'(?:\\.|[^'\\\n])'|[.$]\w*|(?P<name>\w+)""",
    re.DOTALL,
)
_TOKEN_OR_BOUND = re.compile(r"(?P<open>\()|(?P<bound>[)|]|\s-(?=}}))|" + _TOKEN.pattern, re.DOTALL)


def functions(text: str) -> set[str]:
    """Which of the random functions, and `lookup`, a template calls."""
    return {name for _, name, _ in _calls(text)}


def pinned(text: str) -> str:
    pieces, done = [], 0
    for start, name, raw in _calls(text):
        if name in _STAND_INS:
            pieces += [text[done:start], _STAND_INS[name].replace("`", '"') if raw else _STAND_INS[name]]
            done = start + len(name)
    return "".join((*pieces, text[done:]))


def pinned_values(value: Any) -> Any:
    """Pin the strings in some values too, since a chart may pass them to `tpl`."""
    return map_texts(value, pinned)


def with_sorted_keys(text: str) -> str:
    """A template in which each call of `keys` is sorted, for the real render too.

    Helm gives the keys in another order each time. That would roll pods for nothing, and pass for random text.
    """
    pieces, done, position = [], 0, text.find("{{")
    while position >= 0:
        calls_keys = [False]  # for the action, and then for each open parenthesis
        for token in _TOKEN_OR_BOUND.finditer(text, position + 2):
            if token["name"] == "keys":
                calls_keys[-1] = True
            elif token["open"]:
                calls_keys.append(False)
            elif (token["bound"] or token["end"]) and calls_keys[-1]:
                pieces += [text[done : token.start()], " | sortAlpha"]
                done, calls_keys[-1] = token.start(), False
            if token[0] == ")" and len(calls_keys) > 1:
                calls_keys.pop()
            elif token["end"]:
                position = text.find("{{", token.end())
                break
        else:
            break
    return "".join((*pieces, text[done:]))


def _calls(text: str, offset: int = 0, raw: bool = False) -> Iterator[tuple[int, str, bool]]:
    """Where each call starts, its function, and whether it stands in a string between backticks."""
    position = text.find("{{") if _WATCHED.search(text) else -1
    while position >= 0:
        for token in _TOKEN.finditer(text, position + 2):
            if token["end"]:
                position = text.find("{{", token.end())
                break
            if token["name"] and _WATCHED.fullmatch(token["name"]):
                yield offset + token.start(), token["name"], raw
            elif token["text"] and "{{" in token["text"]:  # it may go to `tpl`
                inner = token["text"][1:-1]
                yield from _calls(inner, offset + token.start() + 1, raw or token["text"][0] == "`")
        else:
            return
