"""`init --chart`, `lint`, `render` and `push` with charts, as a user runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from outlast.manifests.files import parse_documents
from testkit.clusters.workspace import free_port
from testkit.registries.charts import ChartServer, helm_environment, package, write_chart
from testkit.registries.fixtures import *  # noqa: F403
from testkit.registries.servers import PASSWORD, USER

OPERAND = "{apiVersion: outlast.dev/v1alpha1, kind: Operand, metadata: {name: a}, spec: {package: %s, values: %s}}"
WIDE = """\
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: shop}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shop, namespace: kube-system, annotations: {helm.sh/hook: pre-install}}
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outlast(*args, input="", code=0):
    env = os.environ | helm_environment(Path.cwd()) | {"DOCKER_CONFIG": str(Path.cwd())}
    command = [sys.executable, "-m", "outlast", *map(str, args)]
    done = subprocess.run(command, input=input, capture_output=True, text=True, env=env)
    assert "Traceback" not in done.stderr
    assert done.returncode == code, done.stdout + done.stderr
    return done


def rendered(package, values, *template):
    done = outlast("render", "-", "-o", "json", "--template", *template, input=OPERAND % (package, values))
    return next(obj["data"] for obj in json.loads(done.stdout)["items"] if obj["metadata"]["name"] == "a")


def template_of(folder):
    return parse_documents(Path(folder, "template.yaml").read_text(), "template.yaml")[0]


def test_a_wrapper_from_init_has_the_privileges_that_its_chart_needs():
    write_chart(Path("chart"), "shop", "v2.1", {"templates/wide.yaml": WIDE})
    outlast("init", "store", "--chart", "chart")
    expected = {"version": "2.1.0", "chart": {"path": "../chart"}, "clusterScoped": True}
    assert {field: template_of("store")[field] for field in expected} == expected
    assert template_of("store")["targetNamespaces"] == ["kube-system"]
    outlast("lint", "store")
    assert rendered("store", "{replicas: 5}", "store") == {"chart": "v2.1", "greeting": "hello", "replicas": "5"}

    Path("store/values.yaml.j2").write_text("greeting: hi\nreplicaCount: {{ values.replicas | nonsense }}\n")
    assert outlast("lint", "store", code=1).stdout.startswith("store/values.yaml.j2:2: error:")


def test_a_wrapper_from_init_pins_a_downloaded_chart_and_holds_no_password(tmp_path):
    with ChartServer(tmp_path / "served", login=True) as server:
        server.add(*(write_chart(Path(version), "shop", version) for version in ("1.0.0", "1.1.0", "2.0.0")))
        repo = ("--repo", server.url.replace("//", f"//{USER}:{PASSWORD}@"))
        outlast("init", "store", "--chart", "shop", *repo, "--version", "1.x")
        assert template_of("store")["chart"] == {"url": server.url, "name": "shop", "version": "1.1.0"}
        assert "clusterScoped" not in template_of("store")
        assert "helm repo add --username" in outlast("lint", "store", code=4).stderr
        outlast("lint", "shop", *repo)
        assert rendered("shop", "{greeting: hi}", "shop", *repo) == {
            "chart": "2.0.0",
            "greeting": "hi",
            "replicas": "2",
        }


def test_a_token_with_no_user_name_is_sent_and_stays_out_of_the_wrapper(tmp_path):
    with ChartServer(tmp_path / "served") as server:
        server.add(write_chart(Path("chart"), "shop"))
        outlast("init", "store", "--chart", "shop", "--repo", server.url.replace("//", "//:token@"))
        assert template_of("store")["chart"]["url"] == server.url
        assert {asked.headers.get("Authorization") for asked in server.log} == {"Basic OnRva2Vu"}  # ":token"


def test_a_pushed_chart_renders_from_the_registry(crane, token, tmp_path):
    chart, url = write_chart(Path("chart"), "shop"), f"oci://{crane.host}/shop-{token}"
    outlast("push", chart, url, "--insecure")
    assert "unchanged" in outlast("push", package(chart, tmp_path), url, "--insecure").stderr
    assert rendered("shop", "{greeting: hi}", url, "--plain-http")["greeting"] == "hi"


def test_a_chart_that_cannot_be_had_leaves_no_folder():
    Path("empty").mkdir()
    assert "it has no Chart.yaml" in outlast("init", "store", "--chart", "empty", code=2).stderr
    down = ("shop", "--repo", f"http://127.0.0.1:{free_port()}")
    assert "cannot connect" in outlast("init", "store", "--chart", *down, code=3).stderr
    assert not Path("store").exists()
