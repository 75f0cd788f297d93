"""The cases in a template's `tests/` folder."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from outlast.api import labels
from outlast.api.base import Model, Target
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj, clone
from outlast.api.rules import Expression
from outlast.api.spelling import did_you_mean
from outlast.authoring.reading import read_bytes, read_documents
from outlast.authoring.testing.layout import SNAPSHOT, SNAPSHOTS, TESTS, holds_data
from outlast.manifests.files import decode
from outlast.manifests.parser import parse_objects
from outlast.manifests.tree import TextError
from outlast.rendering import offline


def _as_list(given: object) -> object:
    return [given] if isinstance(given, str) else given


_Texts = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_as_list)]


class Expectation(Model):
    cel: Expression
    target: Target | None = None


class Case(Model):
    name: str = Field(min_length=1, max_length=200)
    values: dict[str, Any] | None = None
    operand: Any = None
    config: list[dict[str, Any]] = Field(default_factory=list)
    kube_version: str = Field(offline.VERSION, pattern=r"^v?[0-9]+\.[0-9]+")
    apis: _Texts = Field(default_factory=list)
    expect: Annotated[
        list[
            Annotated[Expectation, BeforeValidator(lambda given: {"cel": given} if isinstance(given, str) else given)]
        ],
        BeforeValidator(_as_list),
    ] = Field(default_factory=list)
    snapshot: bool = False
    refusal: _Texts = Field(default_factory=list)
    warnings: _Texts | None = None


@dataclass(frozen=True)
class Written:
    """A case, and where it stands."""

    case: Case
    file: Path
    line: int
    snapshot: Path

    def documents(self, package: str) -> list[Obj]:
        """The Operand, with its Secrets and ConfigMaps. What a case leaves out of the Operand is filled in."""
        given, config = self.case.operand or {}, [{"apiVersion": "v1"} | obj for obj in self.case.config]
        if isinstance(given, str):
            return [*read_documents(self.file.parent / given), *config]
        spec = {"package": package, **given.get("spec", {})}
        if self.case.values is not None:
            spec["values"] = self.case.values
        metadata = {"name": "test", **given.get("metadata", {})}
        operand = {"apiVersion": labels.API_VERSION, "kind": "Operand", **given, "metadata": metadata, "spec": spec}
        return [operand, *config]


def read_cases(folder: Path) -> tuple[list[Written], list[Path]]:
    """The cases, and the files beside them that hold Kubernetes objects instead."""
    cases: dict[tuple[Path, str], Written] = {}
    others = []
    for file in sorted((folder / TESTS).rglob("*")):
        name = file.relative_to(folder / TESTS).as_posix()
        if file.is_dir() or not holds_data(name) or "/." in f"/{name}":
            continue
        for line, document in _documents(file):
            if document.keys() & {"apiVersion", "kind"}:
                others.append(file)
            elif "tests" not in document:  # that is a suite of the plugin helm-unittest
                case = _case(document, f"{file}:{line}")
                slug = _slug(case.name)
                if earlier := cases.get((file.with_suffix(""), slug)):
                    raise OutlastError(
                        f"{file}:{line}: name: too like that of the case at {earlier.file}:{earlier.line}"
                    )
                snapshot = folder / TESTS / SNAPSHOTS / Path(name).with_suffix("") / f"{slug}{SNAPSHOT}"
                cases[file.with_suffix(""), slug] = Written(case, file, line, snapshot)
    return list(cases.values()), list(dict.fromkeys(others))


def _slug(name: str) -> str:
    return (
        re.sub(r"\W+", "-", unicodedata.normalize("NFKC", name).lower())
        .strip("-")
        .encode()[:200]
        .decode(errors="ignore")
        or "case"
    )


def _documents(file: Path) -> list[tuple[int, Obj]]:
    try:
        return [(line, clone(root)) for line, root in parse_objects(decode(read_bytes(file), str(file)))]
    except TextError as error:
        raise OutlastError(f"{file}:{error.line}: {error.problem.replace('a Kubernetes object', 'a case')}") from None


def _case(document: Obj, place: str) -> Case:
    try:
        case = Case.model_validate(document, by_name=False)
    except ValidationError as error:
        raise OutlastError(f"{place}: {'; '.join(_explained(error))}") from None
    if problem := _contradiction(case):
        raise OutlastError(f"{place}: {problem}")
    return case


def _explained(error: ValidationError) -> Iterator[str]:
    known = [field.alias or name for model in (Case, Expectation, Target) for name, field in model.model_fields.items()]
    for problem in error.errors():
        path = ".".join(map(str, problem["loc"]))
        if problem["type"] != "extra_forbidden":
            yield f"{path}: {problem['msg']}"
        elif " " in str(problem["loc"][-1]):
            yield f"{path}: YAML reads an expression with ': ' in it as a mapping; put it in quotes"
        else:
            yield f"{path}: unknown field{did_you_mean(str(problem['loc'][-1]), known)}"


def _contradiction(case: Case) -> str | None:
    checks_objects = case.expect or case.snapshot or case.warnings is not None
    if case.refusal and checks_objects:
        return "a refused Operand renders nothing, so refusal goes without expect, snapshot and warnings"
    if not case.refusal and not checks_objects:
        return "the case checks nothing; add expect, snapshot, refusal or warnings"
    match case.operand:
        case str():
            return "values: an Operand from a file brings its own" if case.values is not None else None
        case None:
            return None
        case dict(parts) if all(isinstance(parts.get(part, {}), dict) for part in ("metadata", "spec")):
            if stray := sorted(parts.keys() - {"apiVersion", "kind", "metadata", "spec"}):
                return f"operand.{stray[0]}: unknown field; an Operand has metadata and spec"
            twice = case.values is not None and "values" in parts.get("spec", {})
            return "values: given twice, here and in operand.spec" if twice else None
    return "operand: expected the name of a file, or a mapping with metadata and spec"
