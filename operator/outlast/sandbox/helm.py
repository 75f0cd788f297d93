"""Helm as a worker runs it for one Operand: the command line, and what the view shows each run."""

import base64
import re
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import orjson

from outlast.api.errors import RenderFailed
from outlast.api.objects import Obj
from outlast.rendering.helm.runs import HelmFailed, Kind, Run, Sight
from outlast.rendering.render import Cluster
from outlast.sandbox import program
from outlast.sandbox.view import Scene, View

# Helm reads values as YAML, where these characters, valid in JSON, are refused or count as line breaks.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")

_view = cache(View)


@cache
def _through_the_view(helm: str) -> list[str]:
    """The flags that make Helm ask our view of the cluster.

    Helm 3 takes its capabilities from the server only with --validate, which Helm 4 refuses beside --dry-run.
    """
    flags = ["--dry-run=server", "--disable-openapi-validation", "--qps=10000"]
    return flags + ["--validate"] * program.run([helm, "version", "--short"], (), None).startswith("v3.")


class ClusterUnread(RenderFailed):
    """The cluster did not answer a chart's `lookup`, or refused it."""

    retry = True


class HelmRunner:
    """Runs Helm for one render. `ask` sends the parent process a question about the cluster, and returns its reply."""

    def __init__(self, job: Obj, cluster: Cluster, ask: Callable[[Obj], Obj]) -> None:
        self._program, self._inputs, self._cluster, self._ask = job["helm"], job["inputs"], cluster, ask
        self._scratch = job["scratch"]
        self._kinds = {(kind.group, kind.version, kind.kind): kind for kind in map(Kind._make, cluster.kinds)}
        self._replies: dict[bytes, Obj] = {}
        self._lock = threading.Lock()
        self._refusal: str | None = None
        self.has_cluster = bool(self._kinds)
        self.saw_own = False
        self.secrets: set[str] = set()

    def serves(self, kind: Kind) -> bool:
        return (kind.group, kind.version, kind.kind) in self._kinds

    def template(self, run: Run) -> str:
        values = _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", orjson.dumps(run.values).decode()).encode()
        self._refusal = None
        with ExitStack() as stack:
            files = tuple(stack.enter_context(program.unnamed_file(data)) for data in (run.archive, values))
            command = [self._program, "template", self._inputs["name"], f"/dev/fd/{files[0]}", "--include-crds"]
            command += [f"--values=/dev/fd/{files[1]}", f"--namespace={self._inputs['namespace']}"]
            command += ["--is-upgrade"] * run.upgrade + ["--skip-schema-validation"] * (not run.check_schema)
            # Unless it writes files, Helm asks the server about each object, which takes longer than rendering.
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=self._scratch))
            command += [f"--output-dir={folder}"]
            server = None
            if run.sight is Sight.NOTHING:
                command += [f"--kube-version={self._cluster.version}"]
                command += [f"--api-versions={api}" for api in self._cluster.apis]
            else:
                command += _through_the_view(self._program)
                kinds = (*self._kinds.values(), *sorted(run.kinds))
                scene = Scene(self._cluster.version, kinds, lambda *address: self._read(run.sight, *address))
                server = stack.enter_context(_view().showing(scene))
            try:
                program.run(command, files, server, run.seconds)
            except HelmFailed:
                if self._refusal:
                    raise ClusterUnread(self._refusal) from None
                raise
            return program.written(Path(folder))

    def live(self, api_version: str, kind: str, namespace: str, name: str) -> Obj | None:
        group, _, version = api_version.rpartition("/")
        if (known := self._kinds.get((group, version, kind))) is None:
            return None
        reply = self._reply({"kind": list(known), "namespace": namespace * known.namespaced, "name": name, "own": True})
        if "refused" in reply:
            raise ClusterUnread(reply["refused"])
        return next((obj for obj, own in reply["objects"] if own), None)

    def _read(self, sight: Sight, kind: Kind, namespace: str, name: str) -> list[Obj] | None:
        if sight is Sight.KINDS or not self.serves(kind):
            return []
        reply = self._reply({"kind": list(kind), "namespace": namespace, "name": name, "own": False})
        if "refused" in reply:
            self._refusal = reply["refused"]
            return None
        found = [obj for obj, own in reply["objects"] if sight is Sight.ALL or not own]
        self.saw_own = self.saw_own or any(own for _, own in reply["objects"])
        for data in (obj.get("data") or {} for obj in found if (kind.group, kind.kind) == ("", "Secret")):
            self.secrets.update(base64.b64decode(value).decode(errors="replace") for value in data.values())
        return found

    def _reply(self, question: Obj) -> Obj:
        key = orjson.dumps(question)
        with self._lock:
            if key not in self._replies:
                self._replies[key] = self._ask(question)
            return self._replies[key]
