"""`make dist` and `make publish`, with a real registry on loopback. A key stands in for keyless signing."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
import yaml
from click.testing import CliRunner

from testkit.clusters.tools import tool
from testkit.clusters.workspace import REPOSITORY
from testkit.image.build import builder_for_tests
from testkit.registries import programs
from testkit.registries.fixtures import *  # noqa: F403
from tools.release import folder
from tools.release.__main__ import main
from tools.release.names import Release

VERSION = "7.8.9-rc.1"


@pytest.fixture
def checkout(tmp_path):
    """A copy in which only the version is changed. Its generated files still have the old one."""
    copy = tmp_path / "checkout"
    shutil.copytree(REPOSITORY, copy, ignore=shutil.ignore_patterns(".*", "dist", "tests", "e2e", "benchmarks", "docs"))
    shutil.copy(REPOSITORY / ".dockerignore", copy)
    package = copy / "operator/outlast/__init__.py"
    package.write_text(re.sub(r'__version__ = ".*"', f'__version__ = "{VERSION}"', package.read_text()))
    return copy


def release_tool(checkout, *arguments, **variables):
    env = {**os.environ, "PYTHONPATH": str(checkout / "operator"), **variables}
    command = [sys.executable, "-m", "tools.release", *map(str, arguments)]
    return subprocess.run(command, cwd=checkout, env=env, capture_output=True, text=True)


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def files_of(archive, wanted):
    """The texts in an image whose paths match."""
    found = {}
    with tarfile.open(archive) as image:
        for name in json.load(image.extractfile("manifest.json"))[0]["Layers"]:
            with tarfile.open(fileobj=image.extractfile(name)) as layer:
                matching = (member for member in layer if member.isfile() and re.fullmatch(wanted, member.name))
                found |= {member.name: layer.extractfile(member).read().decode() for member in matching}
    return found


def test_every_file_of_a_release_has_the_one_version_and_the_one_image(checkout, tmp_path):
    repository, dist = "registry.example/team/outlast", checkout / "dist"
    builder = type(builder_for_tests()).__name__.lower()
    built = release_tool(checkout, "build", "--repository", repository, "--tag", f"v{VERSION}", "--builder", builder)
    assert built.returncode == 0, built.stderr
    assert ("Stand-in: the base image" in built.stderr) == (builder == "offline")
    checked = output("sha256sum", "--check", "SHA256SUMS", cwd=dist)
    assert {*re.findall("(.*): OK", checked), "SHA256SUMS"} == {path.name for path in dist.iterdir()}

    with zipfile.ZipFile(dist / "outlast-7.8.9rc1-py3-none-any.whl") as wheel:
        wheel.extractall(tmp_path / "wheel")
        package = wheel.read("outlast/__init__.py").decode()
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "wheel")}
    chart, in_image = dist / f"outlast-{VERSION}.tgz", "opt/outlast/outlast/__init__.py"
    archives = {part: dist / f"outlast-{VERSION}-{part}-image.tar" for part in ("operator", "bundle", "catalog")}
    texts = {
        "wheel": re.sub(r"\s", "", output(sys.executable, "-m", "outlast", "install", "--help", env=env)),
        "chart": output(tool("helm"), "template", chart, "--kube-version", "1.30.0"),
        "install.yaml": (dist / "install.yaml").read_text(),
        "bundle": "".join(files_of(archives["bundle"], r"manifests/.*").values()),
        "catalog": "".join(files_of(archives["catalog"], r"configs/.*").values()),
        "olm-v1.yaml": (dist / "olm-v1.yaml").read_text(),
    }
    image, bundle, catalog = (f"{repository}{part}:{VERSION}" for part in ("", "-bundle", "-catalog"))
    named = {name: set(re.findall(r"[\w./]*outlast(?:-\w+)?:\d[\w.-]*", text)) for name, text in texts.items()}
    assert named == {name: {image} for name in texts} | {"catalog": {image, bundle}, "olm-v1.yaml": {catalog}}
    assert files_of(archives["operator"], in_image) == {in_image: package}
    assert f"name: outlast.v{VERSION}\n" in texts["bundle"]
    assert yaml.safe_load(output(tool("helm"), "show", "chart", chart))["appVersion"] == VERSION
    for archive, name in zip(archives.values(), (image, bundle, catalog), strict=True):
        with tarfile.open(archive) as tar:
            assert json.load(tar.extractfile("manifest.json"))[0]["RepoTags"] == [name]

    objects = list(yaml.safe_load_all(texts["install.yaml"].replace(image, "IMAGE")))
    kustomized = re.sub(
        r"image: outlast:\S+", "image: IMAGE", output(tool("kustomize"), "build", REPOSITORY / "config")
    )
    assert objects[0]["kind"] == "Namespace"
    assert sorted(map(yaml.safe_dump, objects)) == sorted(map(yaml.safe_dump, yaml.safe_load_all(kustomized)))
    shutil.rmtree(dist)  # pytest keeps its folders


def test_a_tag_that_differs_builds_nothing_whether_it_is_given_or_checked_out(checkout):
    given = release_tool(checkout, "build", "--tag", "v7.8.9")
    git = ["git", "-C", checkout, "-c", "user.name=Tests", "-c", "user.email=tests@example.org"]
    for step in ("init -q", "commit -q --allow-empty -m first", "tag v7.8.9"):
        output(*git, *step.split())
    for refused in (given, release_tool(checkout, "build")):
        assert refused.returncode == 1
        assert refused.stderr.startswith(f"Error: the tag v7.8.9 differs from the version {VERSION}")
    assert not (checkout / "dist").exists()


def small_release(place, repository, content="first", stand_ins=()):
    """The real chart, and images of one small file, which are quick to push."""
    chart = yaml.safe_load((REPOSITORY / "config/helm/Chart.yaml").read_text())
    release = Release(chart["version"], repository)
    place.mkdir()
    layer = place.with_suffix(".tar")
    with tarfile.open(layer, "w") as tar:
        tar.addfile(tarfile.TarInfo(content))
    for archive, image in release.images.items():
        programs.run("crane", "append", "--new_layer", layer, "--new_tag", image, "--output", place / archive)
    programs.run("helm", "package", REPOSITORY / "config/helm", "--destination", place)
    folder.seal(place, release, stand_ins)
    return release


def test_a_release_is_pushed_and_signed_and_never_replaced(basic_registry, signer, tmp_path):
    (tmp_path / "config.json").write_text(basic_registry.docker_config())
    (tmp_path / "cosign.pub").write_text(signer.public_key)
    env = {"DOCKER_CONFIG": str(tmp_path), "SSL_CERT_FILE": str(basic_registry.ca_file), "COSIGN_PASSWORD": ""}
    env["HELM_CONFIG_HOME"] = str(tmp_path / "helm")
    repository, first = f"{basic_registry.host}/released/outlast", tmp_path / "first"
    release = small_release(first, repository)
    small_release(tmp_path / "second", repository, "second")

    def publish(place):
        return release_tool(REPOSITORY, "publish", "--folder", place, "--", *signer.options, **env)

    for _ in range(2):  # as when a failed job is run again
        published = publish(first)
        assert published.returncode == 0, published.stderr
    assert "is published already" in publish(tmp_path / "second").stderr

    trusting = ["--key", tmp_path / "cosign.pub", "--insecure-ignore-tlog"]
    for name in (*release.images.values(), f"{basic_registry.host}/released/charts/outlast:{release.version}"):
        programs.run("cosign", "verify", *trusting, name, **env)
    programs.run("cosign", "verify-blob", *trusting, "--bundle", first / folder.SIGNATURE, first / folder.CHECKSUMS)


@pytest.mark.parametrize(
    ("harm", "told"),
    [
        ("edited", "is not as it was built"),
        ("absent", "holds no release"),
        ("stand-ins", "was built with stand-ins (no opm)"),
        ("no registry", "outlast names no registry"),
    ],
)
def test_what_is_unfit_is_not_published(harm, told, tmp_path):
    (tmp_path / "install.yaml").write_text("built")
    if harm != "absent":
        folder.seal(tmp_path, Release("1.2.3", "outlast"), ["no opm"] if harm == "stand-ins" else [])
    if harm == "edited":
        (tmp_path / "install.yaml").write_text("edited")
    refused = CliRunner().invoke(main, ["publish", "--folder", str(tmp_path)])
    assert (refused.exit_code, told in refused.output) == (1, True), refused.output


def test_a_new_release_replaces_the_old_one_and_nothing_else(tmp_path):
    for name, version in (("dist", "1.0.0"), ("built", "2.0.0")):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"outlast-{version}.tgz").touch()
        folder.seal(tmp_path / name, Release(version, "outlast"), [])
    for name in ("notes.txt", folder.SIGNATURE):
        (tmp_path / "dist" / name).touch()
    folder.replace(tmp_path / "dist", tmp_path / "built")
    assert set(os.listdir(tmp_path / "dist")) == {"notes.txt", "outlast-2.0.0.tgz", "release.json", "SHA256SUMS"}
