"""Naming a chart that is elsewhere: in a real registry after `helm push`, or in an index by `helm repo index`."""

import gzip
import json
import re

import pytest

from outlast.admin.publishing import differences
from outlast.api.errors import OutlastError
from outlast.authoring.folder import load_template
from outlast.cli.exits import Exit, Failure
from outlast.cli.templates import Lookup, read_template
from outlast.registry import artifact
from outlast.registry.push import push as push_template
from testkit.clusters.pki import Authority
from testkit.clusters.workspace import free_port
from testkit.registries.charts import ChartServer, ballast, helm, helm_environment, package, write_chart
from testkit.registries.front import Answer
from testkit.registries.programs import run
from testkit.registries.servers import PASSWORD, USER

VERSIONS = ("1.0.0", "v1.1.0", "1.2.0+build.7", "1.3", "2.0.0-rc.1")


@pytest.fixture(autouse=True)
def _no_logins(tmp_path, monkeypatch):
    for name, value in (helm_environment(tmp_path) | {"DOCKER_CONFIG": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def places(crane, tmp_path_factory):
    """The same versions in a registry and in a chart repository; and for each, a reference and its flags."""
    root = tmp_path_factory.mktemp("charts")
    folders = [write_chart(root / version, "shop", version) for version in VERSIONS]
    for folder in folders:
        helm(root, "push", package(folder, root), f"oci://{crane.host}/charts", "--plain-http")
    run("crane", "tag", f"{crane.host}/charts/shop:1.0.0", "9")  # a floating tag, which is no version
    with ChartServer(root / "served") as server:
        server.add(*folders)
        yield {
            "oci": (f"oci://{crane.host}/charts/shop", {"plain_http": True}),
            "index": ("shop", {"repo": server.url}),
        }


@pytest.fixture
def server(tmp_path):
    with ChartServer(tmp_path / "served") as server:
        server.add(write_chart(tmp_path / "shop", "shop"))
        yield server


def load(reference, **flags):
    return read_template(str(reference), Lookup(**flags))


@pytest.mark.parametrize("place", ["oci", "index"])
def test_a_version_is_chosen_as_helm_would_however_it_is_spelled(places, place):
    reference, flags = places[place]
    expected = {
        None: ("1.3.0", "1.3"),
        "1.0.0": ("1.0.0", "1.0.0"),
        "1.1.0": ("1.1.0", "v1.1.0"),
        "v1.1.0": ("1.1.0", "v1.1.0"),
        "~1.2": ("1.2.0+build.7", "1.2.0+build.7"),
        "1.2.0+build.7": ("1.2.0+build.7", "1.2.0+build.7"),
        "2.0.0-rc.1": ("2.0.0-rc.1", "2.0.0-rc.1"),
    }
    found = {wanted: load(reference, version=wanted, **flags) for wanted in expected}
    assert {wanted: (spec.version, spec.chart.version) for wanted, spec in found.items()} == expected
    assert found[None].is_open_chart
    with pytest.raises(OutlastError, match=r'has no version "3\.0\.0"; its highest are .*2\.0\.0-rc\.1, 1\.3\.0'):
        load(reference, version="3.0.0", **flags)


def test_a_tag_a_digest_or_the_url_of_an_archive_names_one_chart(places):
    registry, repository = places["oci"][0], places["index"][1]["repo"]
    digest = run("crane", "digest", f"{registry.removeprefix('oci://')}:v1.1.0")
    for reference in (f"{registry}:v1.1.0", f"{registry}@{digest}", f"{repository}/shop-v1.1.0.tgz"):
        spec = load(reference, plain_http=True, package="store")
        assert (spec.package, spec.version) == ("store", "1.1.0")
        with pytest.raises(OutlastError, match=r"holds the version v1\.1\.0, not 1\.0\.0"):
            load(reference, plain_http=True, version="1.0.0")


def test_a_wrapper_names_its_chart_by_url(places, tmp_path):
    registry, repository = places["oci"][0], places["index"][1]["repo"]
    for url in (repository, registry, registry.removesuffix("/shop")):
        chart = {"url": url, "name": "shop", "version": "1.1.0", "insecure": True}
        (tmp_path / "template.yaml").write_text(json.dumps({"package": "store", "version": "5.0.0", "chart": chart}))
        spec = load(tmp_path)
        assert (spec.version, spec.chart.version, spec.privileged) == ("5.0.0", "v1.1.0", False)


def test_the_login_of_helm_registry_login_is_used(basic_registry, tmp_path):
    trust, reference = ("--ca-file", basic_registry.ca_file), f"oci://{basic_registry.host}/charts/shop"
    with pytest.raises(Failure, match=r"needs credentials.*helm registry login") as refusal:
        load(reference, ca_file=basic_registry.ca_file)
    assert refusal.value.code == Exit.FORBIDDEN
    helm(tmp_path, "registry", "login", basic_registry.host, "--username", USER, "--password", PASSWORD, *trust)
    archive = package(write_chart(tmp_path / "shop", "shop"), tmp_path)
    helm(tmp_path, "push", archive, reference.removesuffix("/shop"), *trust)
    assert load(reference, ca_file=basic_registry.ca_file) == load_template(archive)


def test_an_added_repository_brings_its_login_and_ca_and_no_other_host_gets_the_login(server, tmp_path):
    Authority(tmp_path, "ca").issue("server", ["127.0.0.1"])
    with ChartServer(server.folder, login=True) as private, ChartServer(server.folder) as storage:
        for each in (private, storage):
            each.use_tls(tmp_path / "server.crt", tmp_path / "server.key")
        with pytest.raises(Failure, match="its certificate is not trusted"):
            load("shop", repo=private.url)
        with pytest.raises(Failure, match="needs credentials, and none are given"):
            load("shop", repo=private.url, ca_file=tmp_path / "ca.crt")
        with pytest.raises(Failure, match="refused the credentials") as refusal:
            load("shop", repo=private.url.replace("//", "//someone:guessed@"), ca_file=tmp_path / "ca.crt")
        assert "guessed" not in str(refusal.value)

        login = ("--username", USER, "--password", PASSWORD, "--ca-file", tmp_path / "ca.crt")
        helm(tmp_path, "repo", "add", "ours", private.url, *login)
        assert load("ours/shop") == load("shop", repo=private.url)

        private.reindex("--url", storage.url)
        assert load("ours/shop").version == "1.0.0"
        assert [asked.headers.get("Authorization") for asked in storage.log] == [None]


def test_an_index_may_be_gzipped_json_and_point_into_a_registry(server, crane, tmp_path):
    server.reindex("--json")
    helm(tmp_path, "push", server.folder / "shop-1.0.0.tgz", f"oci://{crane.host}/listed", "--plain-http")
    text = (server.folder / "index.yaml").read_text().replace("shop-1.0.0.tgz", f"oci://{crane.host}/listed/shop:1.0.0")
    server.intercept = lambda asked: Answer(200, gzip.compress(text.encode()), {"Content-Encoding": "gzip"})
    assert differences(load("shop", repo=server.url, plain_http=True), load_template(tmp_path / "shop")) == []

    text = re.sub("[0-9a-f]{64}", "0" * 64, text)
    with pytest.raises(OutlastError, match=r"does not match its digest in index\.yaml"):
        load("shop", repo=server.url, plain_http=True)


def test_each_fault_of_a_repository_is_named(server, tmp_path):
    def refused(message, name="shop", repo=server.url):
        with pytest.raises(OutlastError, match=message):
            load(name, repo=repo)

    refused("no chart named shopp; did you mean shop", "shopp")
    refused("cannot find its index.yaml", repo=f"{server.url}/elsewhere")
    refused("cannot connect", repo=f"http://127.0.0.1:{free_port()}")
    refused("must name a chart repository", repo="charts.example.org")
    refused("^a chart repository's URL may have no query", repo=f"{server.url}?token=hunter2")
    archive, index = server.folder / "shop-1.0.0.tgz", server.folder / "index.yaml"
    package(write_chart(tmp_path / "other", "shop", "3.0.0"), tmp_path).rename(archive)
    refused("shop-1.0.0.tgz does not match its digest")
    index.write_text(re.sub(" +digest: .*\n", "", index.read_text()))
    refused("holds the version 3.0.0, not 1.0.0")
    archive.write_bytes(bytes(11 << 20))
    refused("larger than the limit of 10 MiB")
    archive.unlink()
    refused("cannot find shop-1.0.0.tgz")
    index.write_text("<html>Sign in</html>")
    refused("index.yaml is not the index of a chart repository")


def test_a_wrapper_with_a_large_chart_is_pushed_and_pulled_whole(ask, repository, tmp_path):
    write_chart(tmp_path / "chart", "shop", files=ballast(4000, 1) | ballast(4000, 2))
    (tmp_path / "template.yaml").write_text("package: store\nversion: 1.0.0\nchart: {path: chart}\n")
    (tmp_path / "values.yaml.j2").write_text("greeting: {{ operand.name }}\n")
    spec = load_template(tmp_path)
    pushed = ask(lambda client: push_template(client, spec))
    assert ask(lambda client: artifact.pull(client, pushed.digest)) == spec == load(repository.url, plain_http=True)

    (tmp_path / "chart" / "values.yaml").write_text("greeting: changed\n")
    with pytest.raises(OutlastError, match="a release is never overwritten"):
        ask(lambda client: push_template(client, load_template(tmp_path)))
