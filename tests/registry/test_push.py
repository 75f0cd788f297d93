import json
import os
import subprocess
import sys
import tarfile

import pytest

from outlast.authoring.folder import load_template, template_object
from outlast.registry import artifact
from testkit.registries.programs import run
from testkit.registries.repositories import SETTINGS, archive
from testkit.registries.servers import PASSWORD, USER


@pytest.fixture
def folder(tmp_path):
    def folder(name="app", version="1.0.0", manifests=SETTINGS):
        path = tmp_path / name
        path.mkdir()
        (path / "template.yaml").write_text(f"package: greeter\nversion: {version}\n")
        (path / "app.yaml.j2").write_text(manifests)
        (path / "alerts.yaml").write_text(
            "kind: ConfigMap\napiVersion: v1\nmetadata: {name: a}\ndata: {a: '{{ b }}'}\n"
        )
        return path

    return folder


@pytest.fixture
def push(tmp_path):
    def push(*arguments, code=0):
        env = {**os.environ, "DOCKER_CONFIG": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        command = [sys.executable, "-m", "outlast", "push", *map(str, arguments)]
        finished = subprocess.run(command, capture_output=True, text=True, env=env)
        assert finished.returncode == code, finished.stderr
        assert "Traceback" not in finished.stderr
        assert PASSWORD not in finished.stdout + finished.stderr
        return finished.stderr if code else finished.stdout.strip()

    return push


def test_the_same_template_has_the_same_digest_however_it_was_saved(folder, tmp_path):
    plain, windows = folder("plain"), folder("windows")
    for file in windows.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
        file.chmod(0o755)
        os.utime(file, (1e9, 1e9))
    (windows / "template.yaml").write_text('# a comment\n---\n{"version": "1.0.0", "package": "greeter"}')
    (windows / "README.md").write_text("not part of it")
    (tmp_path / "one.json").write_text(json.dumps(template_object(load_template(plain))))

    packed = [artifact.pack(load_template(path)) for path in (plain, windows, tmp_path / "one.json")]

    assert len({each.digest for each in packed}) == 1
    assert packed[0].blobs[1][4:8] == bytes(4), "gzip's header holds a time"
    assert artifact.pack(load_template(folder("other", manifests=SETTINGS + "  a: b\n"))).digest != packed[0].digest


def test_crane_and_oras_read_and_copy_what_was_pushed(folder, push, repository, ask, tmp_path):
    source = folder()
    reference = push(source, repository.url, "--insecure")
    digest = reference.partition("@")[2]

    assert run("crane", "digest", f"{repository}:1.0.0") == digest == artifact.pack(load_template(source)).digest
    run("crane", "copy", f"{repository}:1.0.0", f"{repository}-crane:1.0.0")
    run("oras", "cp", "--from-plain-http", "--to-plain-http", f"{repository}:1.0.0", f"{repository}-oras:1.0.0")
    for copy in ("crane", "oras"):
        assert ask(lambda c: artifact.pull(c, digest), name=f"{repository.name}-{copy}") == load_template(source)

    run("oras", "pull", "--plain-http", reference, cwd=tmp_path)
    with tarfile.open(tmp_path / "greeter-1.0.0.tar.gz") as pulled:
        pulled.extractall(tmp_path / "pulled", filter="data")
    assert load_template(tmp_path / "pulled") == load_template(source)


def test_a_release_is_never_overwritten(folder, push, repository):
    reference = push(folder(), repository.url, "--insecure")

    again = json.loads(push(folder("same"), repository.url, "--insecure", "-o", "json"))
    refusal = push(folder("changed", manifests=SETTINGS + "  a: b\n"), repository.url, "--insecure", code=2)

    assert (again["reference"], again["changed"]) == (reference, False)
    assert "already holds different content" in refusal
    assert run("crane", "digest", "--full-ref", f"{repository}:1.0.0") == reference


def test_the_same_files_compressed_otherwise_are_no_conflict(folder, push, repository):
    source = folder()
    (source / "template.yaml").write_text(f"package: {repository.name}\nversion: 1.0.0\n")
    held = repository.put_layer("1.0.0", archive(*artifact.files_of(load_template(source)).items()))

    assert push(source, repository.url, "--insecure") == held


def test_a_prerelease_may_be_pushed_again_and_a_plus_becomes_an_underscore(folder, push, repository):
    first = push(folder(version="1.0.0-rc.1+b7"), repository.url, "--insecure")
    second = push(folder("changed", "1.0.0-rc.1+b7", SETTINGS + "  a: b\n"), repository.url, "--insecure")

    assert first != second == run("crane", "digest", "--full-ref", f"{repository}:1.0.0-rc.1_b7")


def test_a_broken_template_is_not_pushed(folder, push, front, repository):
    url = f"oci://{front.host}/{repository.name}"

    assert "app.yaml.j2" in push(folder(manifests="{% if %}"), url, "--insecure", code=2)
    assert not front.log


def test_push_logs_in_as_docker_would(folder, push, basic_registry, token, tmp_path):
    arguments = folder(), f"oci://{basic_registry.host}/{token}", "--ca-file", basic_registry.ca_file
    config, helper = tmp_path / "config.json", tmp_path / "docker-credential-test"
    assert "needs credentials" in push(*arguments, code=4)

    config.write_text(basic_registry.docker_config())
    reference = push(*arguments)

    config.write_text(json.dumps({"credsStore": "absent", "credHelpers": {basic_registry.host: "test"}}))
    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    helper.write_text(f"#!/bin/sh\n[ \"$1 $(cat)\" = 'get {basic_registry.host}' ] && echo '{answer}'\n")
    helper.chmod(0o755)
    assert push(*arguments) == reference


def test_an_untrusted_registry_is_unreachable(folder, push, basic_registry):
    assert "certificate is not trusted" in push(folder(), f"oci://{basic_registry.host}/a", code=3)
