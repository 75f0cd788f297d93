"""In CI every test runs: a skip, however it is written, is a failure."""

import os
import subprocess
import sys

from testkit.clusters.workspace import REPOSITORY


def test_a_skip_fails_in_ci(tmp_path):
    (tmp_path / "test_marked.py").write_text("import pytest\n@pytest.mark.skip\ndef test_it(): pass\n")
    (tmp_path / "test_whole.py").write_text("import pytest\npytest.importorskip('no_such_module')\n")
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "testkit.harness.plugin", "--continue-on-collection-errors"]
    env = {**os.environ, "CI": "true", "PYTHONPATH": str(REPOSITORY), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run(pytest, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert "no test may be skipped in CI" in run.stdout
    assert "no test file may be skipped in CI" in run.stdout
