"""TemplateSources that follow Helm charts."""

import json
import re

import pytest

from testkit.clusters.client import ApiError
from testkit.clusters.pki import Authority
from testkit.harness.waiting import eventually
from testkit.registries.charts import ChartServer, ballast, helm, push, write_chart
from testkit.registries.charts import package as helm_package
from testkit.registries.fixtures import *  # noqa: F403
from testkit.registries.programs import run
from testkit.registries.repositories import Repository, template
from testkit.registries.servers import PASSWORD, USER

WRAPPER = {
    "parameters": {"type": "object", "properties": {"who": {"type": "string", "default": "you"}}},
    "values": "greeting: hello {{ values.who }}\n",
}


@pytest.fixture
def chart(tmp_path, package):
    return lambda version, files=None, name=package: write_chart(tmp_path / name / version, name, version, files)


@pytest.fixture
def server(tmp_path):
    with ChartServer(tmp_path / "served") as server:
        yield server


@pytest.fixture
def published(cluster, package):
    return lambda: {t["spec"]["version"]: t for t in cluster.list("OperandTemplate") if t["spec"]["package"] == package}


def wait_for_polls(front):
    before = front.polls()
    eventually(lambda: front.polls() >= before + 2)


def test_signed_charts_from_helm_push_are_published_open_and_upgraded(
    operator, crane, front, signer, chart, package, namespace, create_source, create_operand, published
):
    signer.sign(push(chart("v1.0.0"), crane.host))
    run("crane", "tag", f"{crane.host}/charts/{package}:v1.0.0", "7")
    source = create_source(
        url=f"oci://{front.host}/charts/{package}",
        insecure=True,
        interval="1s",
        verify={"publicKeys": [signer.public_key]},
        allowedNamespaces=[namespace],
    )
    source.wait("Ready", message="offers 1.0.0")
    hello = create_operand(package, version="1.x", values={"greeting": "hi"})
    hello.wait("Ready")
    assert hello.object("ConfigMap")["data"] == {"chart": "v1.0.0", "greeting": "hi", "replicas": "2"}

    large = push(chart("1.1.0+build.7", ballast(1000)), crane.host)
    source.wait("Ready", False, "VerificationFailed", "1.1.0+build.7: it is not signed")
    signer.sign(large)
    eventually(lambda: hello.object("ConfigMap")["data"]["chart"] == "1.1.0+build.7")
    assert len(published()["1.1.0+build.7"]["spec"]["chart"]["parts"]) == 2

    source.wait("Ready", message="offers 2 versions")
    front.log.clear()
    wait_for_polls(front)
    assert [asked.path for asked in front.log if asked.method == "GET" and "/tags/" not in asked.path] == []


def test_a_private_chart_repository_is_followed_through_a_wrapper(
    cluster, operator, chart, package, namespace, create_source, create_operand, published, tmp_path
):
    Authority(tmp_path, "ca").issue("server", ["127.0.0.1"])
    login = {"username": USER, "password": "wrong", "ca.crt": (tmp_path / "ca.crt").read_text()}
    cluster.apply(
        [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": login}], namespace
    )
    with ChartServer(tmp_path / "served", login=True) as server:
        server.use_tls(tmp_path / "server.crt", tmp_path / "server.key")
        server.add(chart("1.0", name="shop"), chart("5.0.0", name="other"))
        secret = {"namespace": namespace, "name": "login"}
        source = create_source(url=server.url, interval="1s", secretRef=secret, chart={"name": "shop", **WRAPPER})
        source.wait("Ready", False, "AuthenticationFailed", "refused the credentials")
        cluster.patch("Secret", "login", namespace, {"stringData": {"password": f"{PASSWORD}\n"}})
        hello = create_operand(package, version="1.x", values={"who": "there"})
        hello.wait("Ready")
        assert hello.object("ConfigMap")["data"]["greeting"] == "hello there"

        wait_for_polls(server)
        assert server.archives_served() == ["shop-1.0.tgz"]
        assert "If-None-Match" in server.log[-1].headers

        with pytest.raises(ApiError, match="a wrapped chart cannot become an open one"):
            source.patch(chart={"values": None, "parameters": None})
        source.patch(chart={"values": "greeting: bye {{ values.who }}\n", "rollout": {"maxConcurrent": 3}})
        source.wait("Ready", message="spec.chart has changed since it published 1.0.0")
        assert published()["1.0.0"]["spec"]["rollout"]["maxConcurrent"] == 3
        cluster.delete("OperandTemplate", f"{package}-1.0.0")
        eventually(lambda: hello.object("ConfigMap")["data"]["greeting"] == "bye there")
        eventually(lambda: source.condition("Ready")["message"] == "offers 1.0.0")

    server.go_down()  # for the connections that are still open
    source.wait("Ready", False, "Unreachable")
    hello.reconcile()
    assert hello.is_ready()
    assert PASSWORD not in operator.logs() + json.dumps(source.get())


def test_only_the_highest_versions_are_fetched(operator, server, chart, create_source, published):
    server.add(*(chart(f"1.{minor}.0") for minor in range(23)))
    source = create_source(url=server.url)
    source.wait("Ready", message="offers 20 versions, up to 1.22.0", timeout=60)
    assert len(server.archives_served()) == 20
    source.patch(maxVersions=21)
    source.wait("Ready", message="offers 21 versions")
    assert published().keys() == {f"1.{minor}.0" for minor in range(2, 23)}


def test_a_registry_is_held_to_the_same_bound_once_it_turns_out_to_have_charts(
    operator, crane, front, chart, package, create_source, tmp_path
):
    helm(tmp_path, "package", *(chart(f"1.{minor}.0") for minor in range(21)), "--destination", tmp_path)
    for archive in tmp_path.glob("*.tgz"):
        helm(tmp_path, "push", archive, f"oci://{crane.host}/charts", "--plain-http")
    source = create_source(url=f"oci://{front.host}/charts/{package}", insecure=True)
    source.wait("Ready", message="offers 20 versions, up to 1.20.0", timeout=60)
    assert len(front.downloads()) == 20


def test_each_bad_version_is_refused_beside_a_good_one(
    cluster, operator, server, chart, package, create_source, published, tmp_path
):
    library = {"Chart.yaml": f"apiVersion: v2\nname: {package}\nversion: 2.0.0\ntype: library\n"}
    server.add(chart("1.0.0"), chart("2.0.0", library), chart("3.0.0"), chart("4.0.0"))
    (server.folder / f"{package}-3.0.0.tgz").write_bytes((server.folder / f"{package}-1.0.0.tgz").read_bytes())
    (server.folder / f"{package}-4.0.0.tgz").unlink()
    source = create_source(url=server.url, interval="1s")
    refusals = source.wait("Published", False, "InvalidTemplate")["message"]
    assert re.fullmatch(r"3\.0\.0: .* does not match its digest in index\.yaml; 2\.0\.0: .* library chart.*", refusals)
    source.wait("FetchFailed", True, "NotFound", "4.0.0: ")
    assert published().keys() == {"1.0.0"}

    with pytest.raises(ApiError, match="verify needs an oci:// url"):
        source.patch(verify={"publicKeys": ["any"]})
    source.patch(version="1.x")
    source.wait("Ready")
    before = published()["1.0.0"]

    def replace(files):
        archive = helm_package(chart("1.0.0", files), tmp_path)
        data = bytearray(archive.read_bytes())
        data[4] ^= 1  # gzip's timestamp
        (server.folder / archive.name).write_bytes(data)
        (server.folder / f"{package}-3.0.0.tgz").unlink(missing_ok=True)
        server.reindex()

    replace(None)
    eventually(lambda: published()["1.0.0"]["metadata"]["annotations"] != before["metadata"]["annotations"])
    source.wait("Ready")
    replace({"values.yaml": "greeting: changed\n"})
    source.wait("Ready", False, "VersionConflict", "its files differ")
    assert published()["1.0.0"]["spec"] == before["spec"]


def test_what_is_tagged_as_another_chart_or_version_is_refused(operator, crane, chart, package, create_source):
    repository = Repository(crane.host, f"charts/{package}")
    run("crane", "copy", push(chart("1.0.0"), crane.host), f"{repository}:2.0.0")
    run("crane", "copy", push(chart("3.0.0", name=f"not-{package}"), crane.host), f"{repository}:3.0.0")
    repository.put(template(package, "4.0.0"))
    source = create_source(url=repository.url, insecure=True, chart=WRAPPER)
    assert source.wait("Published", False, "InvalidTemplate")["message"].split("; ") == [
        "4.0.0: it is an outlast template, not the Helm chart that spec.chart expects",
        f"3.0.0: it holds the chart not-{package} 3.0.0, not {package} 3.0.0",
        f"2.0.0: it holds the chart {package} 1.0.0, not {package} 2.0.0",
    ]
    assert source.status()["latestVersion"] == "1.0.0"
