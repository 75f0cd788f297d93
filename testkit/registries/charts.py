"""Small charts of our own, and the real `helm` to package them, push them and index them."""

import base64
import hashlib
import random
from pathlib import Path
from urllib.parse import unquote

from testkit.registries.front import Answer, Asked, Front
from testkit.registries.programs import run
from testkit.registries.servers import PASSWORD, USER

SETTINGS = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  chart: {{ .Chart.Version | quote }}
  greeting: {{ .Values.greeting | quote }}
  replicas: {{ .Values.replicaCount | quote }}
"""


def write_chart(folder: Path, name: str, version: str = "1.0.0", files: dict[str, str | bytes] | None = None) -> Path:
    """A chart that renders one ConfigMap. `files` are added, or replace its own."""
    own = {
        "Chart.yaml": f'# A comment, which packaging drops.\napiVersion: v2\nname: {name}\nversion: "{version}"\n',
        "values.yaml": "greeting: hello\nreplicaCount: 2\n",
        "templates/settings.yaml": SETTINGS,
    }
    for path, content in (own | (files or {})).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def ballast(kib: int, seed: int = 0) -> dict[str, str | bytes]:
    """A file that does not compress, to make a chart large."""
    return {f"ballast-{seed}.bin": random.Random(seed).randbytes(kib * 1024)}


def helm(home: Path, *arguments: object) -> str:
    """Run it with its settings and caches in `home`."""
    return run("helm", *arguments, **helm_environment(home))


def helm_environment(home: Path) -> dict[str, str]:
    return {f"HELM_{kind}_HOME": str(home / "helm" / kind.lower()) for kind in ("CONFIG", "CACHE", "DATA")}


def package(chart: Path, destination: Path) -> Path:
    return Path(helm(destination, "package", chart, "--destination", destination).rpartition(": ")[2])


def push(chart: Path, host: str, *options: object) -> str:
    """`helm push` a chart's folder to oci://HOST/charts. Returns its reference by digest."""
    archive = package(chart, chart.parent)
    described = dict(line.split(": ", 1) for line in helm(chart.parent, "show", "chart", archive).splitlines())
    helm(chart.parent, "push", archive, f"oci://{host}/charts", *(options or ["--plain-http"]))
    name, tag = described["name"], described["version"].strip('"').replace("+", "_")
    return f"{host}/charts/{name}@{run('crane', 'digest', '--insecure', f'{host}/charts/{name}:{tag}')}"


class ChartServer(Front):
    """A chart repository on loopback: a folder, indexed by `helm repo index`, behind a stand-in for a web server."""

    def __init__(self, folder: Path, *, login: bool = False) -> None:
        super().__init__()
        self.folder = folder
        self._login = f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}" if login else None
        folder.mkdir(parents=True, exist_ok=True)

    @property
    def url(self) -> str:
        return f"{'https' if self._tls else 'http'}://{self.host}/stable"

    def add(self, *charts: Path) -> None:
        helm(self.folder.parent, "package", *charts, "--destination", self.folder)
        self.reindex()

    def reindex(self, *options: object) -> None:
        helm(self.folder.parent, "repo", "index", self.folder, *options)

    def archives_served(self) -> list[str]:
        return [asked.path.rpartition("/")[2] for asked in list(self.log) if asked.path.endswith(".tgz")]

    def polls(self) -> int:
        return sum(asked.path.endswith("/index.yaml") for asked in list(self.log))

    def forward(self, asked: Asked) -> Answer:
        if self._login and asked.headers.get("Authorization") != self._login:
            return Answer(401, headers={"WWW-Authenticate": 'Basic realm="charts"'})
        name = unquote(asked.path).removeprefix("/stable/")
        if "/" in name or not (self.folder / name).is_file():
            return Answer(404)
        data = (self.folder / name).read_bytes()
        tag = f'"{hashlib.sha256(data).hexdigest()}"'
        return Answer(304) if asked.headers.get("If-None-Match") == tag else Answer(200, data, {"ETag": tag})
