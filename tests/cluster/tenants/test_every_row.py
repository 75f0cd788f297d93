"""Each row of what a tenant cannot do, in docs/security.md, has a test in this folder. This needs no cluster."""

import inspect
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
TENANTS = {"tenant", "editor", "create_tenant"}


def rows():
    page = (HERE.parents[2] / "docs/security.md").read_text()
    section = page.partition("## What a tenant cannot do\n")[2].partition("\n#")[0]
    return [line.split(" | ")[0].removeprefix("| ") for line in section.splitlines() if line.startswith("| ")][1:]


def fixtures_of(function, module):
    """With those that the module's own fixtures ask for."""
    names = set(inspect.signature(function).parameters)
    own = (inspect.unwrap(getattr(module, name)) for name in names if hasattr(module, name))
    return names.union(*(fixtures_of(each, module) for each in own if each is not function and callable(each)))


def claims():
    """For each use of the marker `cannot`: the row, the test's name, and the fixtures that the test gets."""
    for path in sorted(HERE.glob("test_*.py")):
        module = import_module(f"tests.cluster.tenants.{path.stem}")
        shared = getattr(module, "pytestmark", [])
        for name, test in inspect.getmembers(module, inspect.isfunction):
            marks = [*getattr(test, "pytestmark", ()), *(shared if isinstance(shared, list) else [shared])]
            for mark in marks if name.startswith("test_") else ():
                if mark.name == "cannot":
                    yield mark.args[0], name, fixtures_of(test, module)


def test_each_row_has_a_test_that_is_made_as_a_tenant():
    assert rows()
    assert set(rows()) - {row for row, _, fixtures in claims() if fixtures & TENANTS} == set()


def test_each_test_names_a_row_that_exists():
    assert [(name, row) for row, name, _ in claims() if row not in rows()] == []
