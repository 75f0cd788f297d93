"""A chart's .helmignore, read as Helm reads it. That is not quite how Git reads a .gitignore."""

import re
from typing import NamedTuple

from outlast.api.errors import InvalidTemplate

IGNORE_FILE = ".helmignore"
_ALWAYS = ("templates/.?*", ".git")
_TOKEN = re.compile(r"\\(?P<escaped>.)|\[(?P<not>\^?)(?P<set>(?:\\.|[^]\\])+)]|(?P<other>[^[\\])")


class _Rule(NamedTuple):
    pattern: re.Pattern[str]
    whole_path: bool
    folders_only: bool
    negated: bool

    def excludes(self, path: str, is_folder: bool) -> bool:
        """In Helm, a negated rule excludes all that it does not match, and brings nothing back."""
        subject = path if self.whole_path else path.rpartition("/")[2]
        return (bool(self.pattern.fullmatch(subject)) and (is_folder or not self.folders_only)) != self.negated


class Ignore:
    def __init__(self, text: str, name: str) -> None:
        self._rules = [_rule(line) for line in _ALWAYS]
        for number, line in enumerate(map(str.strip, text.split("\n")), 1):
            try:
                self._rules += [_rule(line)] if line and not line.startswith("#") else []
            except (ValueError, re.error) as error:
                raise InvalidTemplate(f"{name}:{number}: {line!r} is no pattern that Helm takes: {error}") from None

    def excludes(self, path: str, is_folder: bool) -> bool:
        return any(rule.excludes(path, is_folder) for rule in self._rules)


def _rule(line: str) -> _Rule:
    if "**" in line:
        raise ValueError("** is not supported")
    glob = line.removeprefix("!").removesuffix("/")
    return _Rule(re.compile(_regex(glob.removeprefix("/"))), "/" in glob, line.endswith("/"), line.startswith("!"))


def _regex(glob: str) -> str:
    if _TOKEN.sub("", glob):
        raise ValueError("a [ or \\ is left open")
    pieces = []
    for token in _TOKEN.finditer(glob):
        if token["set"]:
            members = re.sub(r"\\?(.)", lambda each: "-" if each[0] == "-" else re.escape(each[1]), token["set"])
            pieces.append(f"[{token['not']}{members}]")
        else:
            pieces.append({"*": "[^/]*", "?": "[^/]"}.get(token[0]) or re.escape(token["escaped"] or token["other"]))
    return "".join(pieces)
