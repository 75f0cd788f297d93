"""How each test went, and the same as JUnit XML."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree


@dataclass(frozen=True)
class Result:
    file: Path
    line: int
    name: str
    seconds: float = 0
    problems: tuple[str, ...] = ()
    skipped: str = ""  # why it was not run
    remark: str = ""


def junit(package: str, results: Sequence[Result]) -> bytes:
    """One suite for each file."""
    root = ElementTree.Element("testsuites", _totals(results), name=package)
    for file in dict.fromkeys(result.file for result in results):
        own, path = [result for result in results if result.file == file], _text(file.as_posix())
        suite = ElementTree.SubElement(root, "testsuite", _totals(own), name=path)
        for result in own:
            place = {"classname": f"{package}.{_text(file.stem)}", "file": path, "line": str(result.line)}
            case = ElementTree.SubElement(
                suite, "testcase", place, name=_text(result.name), time=f"{result.seconds:.3f}"
            )
            if result.problems:
                account = _text("\n".join(result.problems))
                ElementTree.SubElement(case, "failure", message=account.partition("\n")[0]).text = account
            elif result.skipped:
                ElementTree.SubElement(case, "skipped", message=_text(result.skipped))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _totals(results: Sequence[Result]) -> dict[str, str]:
    return {
        "tests": str(len(results)),
        "failures": str(sum(bool(result.problems) for result in results)),
        "errors": "0",
        "skipped": str(sum(bool(result.skipped) for result in results)),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }


def _text(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
