"""The workflow cannot run here, so this is all that checks it."""

import re
import subprocess

import yaml

from testkit.clusters.backends import BACKENDS
from testkit.clusters.tools import tool
from testkit.clusters.workspace import REPOSITORY

TEXT = (REPOSITORY / ".github/workflows/ci.yaml").read_text()
WORKFLOW = yaml.safe_load(TEXT)


def actionlint(text):
    command = [tool("actionlint"), "-no-color", "-shellcheck", tool("shellcheck"), "-"]
    return subprocess.run(command, input=text, capture_output=True, text=True, cwd=REPOSITORY)


def test_actionlint_accepts_it_and_would_find_a_mistake():
    checked = actionlint(TEXT)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    assert "ref_kind" in actionlint(TEXT.replace("ref_type", "ref_kind")).stdout
    assert "SC2086" in actionlint(TEXT.replace('"$GITHUB_ACTOR"', "$GITHUB_ACTOR")).stdout


def test_only_a_tag_that_passed_every_check_gets_the_right_to_write():
    checks = dict(WORKFLOW["jobs"])
    publish = checks.pop("publish")
    assert WORKFLOW["permissions"] == {}
    assert [job["permissions"] for job in checks.values()] == [{"contents": "read"}] * len(checks)
    assert (publish["if"], set(publish["needs"])) == ("github.ref_type == 'tag'", set(checks))


def test_it_uses_what_the_repository_has():
    targets = set(re.findall(r"^([\w-]+):", (REPOSITORY / "Makefile").read_text(), re.M))
    assert {"lint", "test", "dist", "publish"} == set(re.findall(r"run: make (\S+)", TEXT)) <= targets
    assert BACKENDS[WORKFLOW["jobs"]["test"]["env"]["OUTLAST_BACKEND"]].runs_pods
