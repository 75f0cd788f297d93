import base64
import json

import pytest

from outlast.api.errors import AuthenticationFailed, NotFound
from outlast.registry.credentials import Credentials, best_key
from outlast.registry.docker_login import user_credentials
from outlast.registry.pull_secret import read_secret
from outlast.registry.repository import Repository, tag_of, version_of

GREETER = Repository.parse("oci://eu.example.org/templates/greeter")


def secret(**data):
    encoded = {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": "platform", "name": "pull"},
        "data": encoded,
    }


@pytest.mark.parametrize(
    "url",
    ["a.org/b", "oci://a.org", "oci://a.org/b:1.0.0", "oci://a.org/B", "oci://u:hunter2@a.org/b", "oci://a.org/../b"],
)
def test_a_bad_url_is_refused_with_an_example_and_is_not_quoted(url):
    with pytest.raises(NotFound, match=r"such as oci://example\.org") as refusal:
        Repository.parse(url)
    assert "hunter2" not in str(refusal.value)


def test_versions_and_tags():
    assert version_of(tag_of("1.2.3-rc.1+build.5")) == "1.2.3-rc.1+build.5"
    assert [version_of(tag) for tag in ("latest", "1.2", "v1.2.3", "sha256-ab.sig", "01.2.3")] == [None] * 5


@pytest.mark.parametrize(
    "key", ["eu.example.org", "https://EU.example.org/v1/", "*.example.org", "eu.example.org/templates"]
)
def test_a_key_that_names_the_repository(key):
    assert best_key([key], GREETER) == key


@pytest.mark.parametrize(
    "key", ["example.org", "*.org", "eu.example.org:5000", "eu.example.org/temp", "eu.example.org.example.net"]
)
def test_a_key_that_does_not(key):
    assert best_key([key], GREETER) is None


def test_the_most_specific_key_wins_and_docker_hub_has_its_aliases():
    assert best_key(["eu.example.org/templates", "eu.example.org"], GREETER) == "eu.example.org/templates"
    assert best_key(["eu.example.org", "*.example.org"], GREETER) == "eu.example.org"
    assert best_key(["https://index.docker.io/v1/"], Repository.parse("oci://docker.io/a/b"))


def test_a_secret_is_read_with_a_bom_and_its_helpers_are_never_run():
    config = {"credsStore": "absent", "auths": {"eu.example.org": {"username": "u", "password": "p"}}}

    found = read_secret(secret(**{".dockerconfigjson": f"\ufeff{json.dumps(config)}\r\n"}), GREETER)

    assert found == (Credentials("u", "p"), None)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"password": "hunter2"}, "needs both username and password"),
        ({"token": "hunter2"}, "has neither .dockerconfigjson nor ca.crt"),
        ({".dockerconfigjson": "hunter2"}, "is not valid JSON"),
        ({".dockerconfigjson": '{"auths": ["hunter2"]}'}, "is not a Docker config"),
        ({".dockerconfigjson": '{"auths": {"eu.example.org": {"auth": "hunter2"}}}'}, "not USER:PASSWORD"),
        ({"ca.crt": "hunter2"}, "holds no PEM certificate"),
    ],
)
def test_a_bad_secret_is_named_and_not_shown(data, cause):
    with pytest.raises(AuthenticationFailed, match=cause) as refusal:
        read_secret(secret(**data), GREETER)
    assert "platform/pull" in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_credential_helpers(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "config.json").write_text('{"credsStore": "test", "auths": {"eu.example.org": {}}}')
    with pytest.raises(AuthenticationFailed, match="docker-credential-test, which is not on PATH"):
        user_credentials(GREETER)

    def with_helper(script):
        (tmp_path / "docker-credential-test").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "docker-credential-test").chmod(0o755)
        return user_credentials(GREETER)

    assert with_helper("""echo '{"Username": "<token>", "Secret": "s"}'""") == Credentials(identity_token="s")
    assert with_helper("echo credentials not found in native keychain; exit 1") is None
    with pytest.raises(AuthenticationFailed, match="failed: the keychain is locked"):
        with_helper("echo the keychain is locked; exit 1")
