"""The pytest hooks of the harness: who owns the workspace, whose turn it is, and what a failure shows."""

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from testkit.clusters.tools import in_ci, tool
from testkit.clusters.workspace import OwnedWorkspace, Workspace
from testkit.harness import sharing
from testkit.harness.findings import Findings

WORKSPACE = pytest.StashKey[Workspace]()
LOG_LINES = 50


def pytest_configure(config: pytest.Config) -> None:
    os.environ.setdefault("OUTLAST_HELM", str(tool("helm")))
    if hasattr(config, "workerinput"):
        directory, group = config.workerinput["workspace"]
        config.stash[WORKSPACE] = Workspace(Path(directory), group)
    else:
        owned = OwnedWorkspace()
        config.add_cleanup(owned.close)
        config.stash[WORKSPACE] = owned.workspace


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    workspace = node.config.stash[WORKSPACE]
    node.workerinput["workspace"] = (str(workspace.directory), workspace.process_group)


def is_exclusive(item: pytest.Item) -> bool:
    return item.get_closest_marker("exclusive") is not None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if "cluster" in getattr(item, "fixturenames", ()):
            item.add_marker("cluster")
    # Last, so that the others need not stop for them one by one.
    items.sort(key=is_exclusive)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """Have a cluster test wait for its turn. This hook is outermost, so the wait is outside the test's timeout."""
    if "cluster" not in getattr(item, "fixturenames", ()):
        return (yield)
    with sharing.turn(item.config.stash[WORKSPACE], is_exclusive(item)):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.skipped and in_ci() and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"no test may be skipped in CI: {report.longrepr}"
    arguments = getattr(item, "funcargs", None) or {}
    if report.failed and (operator := arguments.get("operator")):
        lines = operator.logs().splitlines()
        own = [line for line in lines if arguments["token"] in line]
        shown = lines if is_exclusive(item) or not own else own
        report.sections.append(("operator log", "\n".join(shown[-LOG_LINES:])))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if report.skipped and in_ci():
        report.outcome, report.longrepr = "failed", f"no test file may be skipped in CI: {report.longrepr}"
    return report


def pytest_sessionfinish(session: pytest.Session) -> None:
    """Fail the run on a traceback or a broken invariant that was logged too late for any test to claim."""
    if hasattr(session.config, "workerinput") or session.exitstatus != pytest.ExitCode.OK:
        return
    for started in session.config.stash[WORKSPACE].directory.glob("*/started"):
        for finding in Findings(started.parent).claim():
            print(f"\nERROR after the last test: {finding}")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
