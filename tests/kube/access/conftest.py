import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from outlast.cli.main import main
from testkit.clusters.tools import tool
from tests.kube.access.stand_ins import ApiServer, Proxy, write_certificates


class Desk:
    """A user's home folder, with two clusters, `a` and `b`, in reach."""

    def __init__(self, home, a, b, capfd):
        self.home, self.a, self.b, self._capfd = home, a, b, capfd
        self.errors = []  # what kubectl and then outlast last printed on standard error

    def write(self, name, content):
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else yaml.safe_dump(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        path.chmod(0o700)
        return path

    def config(self, name="a", user=None, cluster=None, namespace=None):
        """A kubeconfig whose cluster, user and context all have this name."""
        known = {"server": getattr(self, name).url, "certificate-authority": str(self.home / "root.crt")}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": known | (cluster or {})}],
            "users": [{"name": name, "user": {"token": name} if user is None else user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
        }

    def use(self, *arguments, **changes):
        return self.write(".kube/config", self.config(*arguments, **changes))

    def kubectl(self, *flags):
        finished = subprocess.run(
            [self.program, *flags, "get", "pods"], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
        )
        return self._outcome(finished.returncode, finished.stderr)

    def outlast(self, *flags):
        with pytest.raises(SystemExit) as exit:
            main([*flags, "list"])
        return self._outcome(exit.value.code, self._capfd.readouterr().err)

    def both(self, *flags):
        """Who the servers saw, or None if the command failed. kubectl and outlast must agree."""
        expected = self.kubectl(*flags)
        assert self.outlast(*flags) == expected, self.errors
        return expected

    def _outcome(self, code, error):
        callers, self.errors = self.a.callers | self.b.callers, [*self.errors[-1:], error]
        self.a.callers, self.b.callers = set(), set()
        assert len(callers) == (0 if code else 1), (callers, error)
        return next(iter(callers), None)


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    write_certificates(directory := tmp_path_factory.mktemp("certificates"))
    return directory


@pytest.fixture
def desk(certificates, tmp_path, monkeypatch, capfd):
    Desk.program = tool("kubectl")  # before HOME moves, since it is cached there
    shutil.copytree(certificates, tmp_path, dirs_exist_ok=True)
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("KUBE", "SSL_CERT")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        yield Desk(tmp_path, *(stack.enter_context(ApiServer(name, certificates)) for name in "ab"), capfd)


@pytest.fixture
def proxy(desk):
    with Proxy(desk.a.port) as proxy:
        yield proxy
