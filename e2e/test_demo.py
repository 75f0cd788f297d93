"""The two commands of the README's first screen."""

import os
import signal
import subprocess
import sys

import pytest

from testkit.clusters.backends import running_pods
from testkit.clusters.images import WEB
from testkit.clusters.workspace import REPOSITORY


@pytest.mark.parametrize("real", [True, False], ids=["with containers", "control-plane"])
def test_the_demo_keeps_every_promise_that_it_can_show(real, tmp_path):
    backend = running_pods().backend if real else "control-plane"
    users_kubeconfig = tmp_path / "config"
    users_kubeconfig.write_text("not a kubeconfig: reading it would fail")
    env = {**os.environ, "OUTLAST_BACKEND": backend, "KUBECONFIG": str(users_kubeconfig)}

    demo = subprocess.run([sys.executable, "-m", "tools.demo"], cwd=REPOSITORY, env=env, capture_output=True, text=True)

    assert demo.returncode == 0, demo.stdout + demo.stderr
    for shown in (f"back end: {backend}", "a new Deployment, with the same pods", "a new pod started", "again, with"):
        assert shown in demo.stdout
    assert (f"Hello from {WEB}" in demo.stdout, "during the drain, 0 failed" in demo.stdout) == (real, real)
    assert "with the pods that Helm started" in demo.stdout
    assert ("during the adoption, 0 failed" in demo.stdout) == real
    assert ("Not shown" in demo.stdout) != real
    assert users_kubeconfig.read_text() == "not a kubeconfig: reading it would fail"


def test_the_sandbox_can_be_used_from_another_shell_until_it_is_stopped():
    env = {**os.environ, "OUTLAST_BACKEND": "control-plane", "PYTHONUNBUFFERED": "1"}
    command = [sys.executable, "-m", "tools.sandbox"]
    with subprocess.Popen(command, cwd=REPOSITORY, env=env, stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            assert any("Ctrl-C" in line for line in sandbox.stdout)
            script = ". .sandbox/env && kubectl get operands && outlast status hello"
            assert "web-service" in subprocess.check_output(["sh", "-c", script], cwd=REPOSITORY, text=True)
            second = subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True)
            assert "already up" in second.stderr
        finally:
            sandbox.send_signal(signal.SIGTERM)
            sandbox.communicate()
    assert not (REPOSITORY / ".sandbox" / "env").exists()
