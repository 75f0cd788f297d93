import time
from email.utils import formatdate

import pytest

from outlast.api import limits
from outlast.api.errors import AuthenticationFailed, NotFound, Unreachable
from outlast.registry import artifact
from outlast.registry.client import Client
from outlast.registry.credentials import Credentials
from outlast.registry.http import Outage, trusting
from outlast.registry.push import push
from testkit.clusters.workspace import free_port
from testkit.registries.front import Answer, Front, json_answer
from testkit.registries.repositories import template
from testkit.registries.servers import PASSWORD, USER
from testkit.registries.tokens import REFRESH_TOKEN

LOGIN = Credentials(USER, PASSWORD)
GREETER = template("greeter", "1.0.0")


def secured(registry):
    return {"host": registry.host, "insecure": False, "tls": trusting(registry.ca_file.read_bytes())}


async def pull(client):
    return await artifact.pull(client, await client.resolve("1.0.0"))


def asking_for_a_password(then):
    challenge = Answer(401, headers={"WWW-Authenticate": 'Basic realm="tests"'})
    return lambda asked: then(asked) if "Authorization" in asked.headers else challenge


def test_tags_are_read_across_pages(ask, crane, repository):
    versions = {f"1.{minor}.0" for minor in range(7)}
    for version in versions:
        repository.release(version)
    with Front(crane.host, page=3) as front:
        assert ask(Client.tags, front.host) == versions
        assert len(front.log) == 3


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (json_answer({"tags": ["a"]}, Link='<?last=a>; rel="next"'), "do not end"),
        (Answer(200, b"<html>Sign in</html>"), "is it an OCI registry"),
        (Answer(200, bytes(limits.REGISTRY_DOCUMENT_BYTES + 1)), "more than the limit"),
        (json_answer({"tags": [str(n) for n in range(limits.REGISTRY_TAGS + 1)]}), "more than the limit"),
        (Answer(307, headers={"Location": "/again"}), "redirects more than"),
        (Answer(500), "HTTP 500"),
        (Answer(503), "is unavailable"),
    ],
    ids=["pages", "html", "size", "tags", "redirects", "500", "503"],
)
def test_a_misbehaving_registry_is_unreachable(ask, front, answer, cause):
    front.intercept = lambda asked: answer
    with pytest.raises(Unreachable, match=cause):
        ask(Client.tags, front.host)


def test_a_silent_or_absent_registry_is_unreachable_and_an_absent_repository_is_not_found(ask, front):
    with pytest.raises(NotFound, match="NAME_UNKNOWN"):
        ask(Client.tags)
    with pytest.raises(Outage, match="connection refused"):
        ask(Client.tags, f"127.0.0.1:{free_port()}")
    front.hang()
    with pytest.raises(Outage, match="timed out"):
        ask(Client.tags, front.host, silence=0.2)


def test_a_tag_is_resolved_without_the_digest_header(ask, front, repository):
    reference = repository.release("1.0.0")
    front.intercept = lambda asked: Answer(200) if asked.method == "HEAD" else None

    assert reference.endswith(ask(lambda client: client.resolve("1.0.0"), front.host))


def test_403_means_a_missing_tag_only_if_the_tag_is_not_listed(ask, front, repository):
    repository.release("1.0.0")
    front.intercept = lambda asked: Answer(403) if "/manifests/" in asked.path else None

    assert ask(lambda client: client.resolve("2.0.0"), host=front.host) is None
    assert ask(lambda client: client.resolve("2.0.0"), host=front.host, name="never-pushed") is None
    with pytest.raises(AuthenticationFailed):
        ask(lambda client: client.resolve("1.0.0"), host=front.host)


def test_a_short_retry_after_is_waited_out(ask, front, repository):
    repository.release("1.0.0")
    opens = time.monotonic() + 0.9
    front.intercept = lambda asked: Answer(429, headers={"Retry-After": "1"}) if time.monotonic() < opens else None

    assert ask(Client.tags, front.host) == {"1.0.0"}
    assert len(front.log) <= 2


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_retry_after_is_handed_to_the_caller(ask, front, as_date):
    header = formatdate(time.time() + 600, usegmt=True) if as_date else "600"
    front.intercept = lambda asked: Answer(429, headers={"Retry-After": header})

    with pytest.raises(Outage, match="limits the rate") as outage:
        ask(Client.tags, front.host)

    assert outage.value.retry_after == pytest.approx(600, abs=60)
    assert len(front.log) == 1


def test_basic_auth_and_a_private_ca(ask, basic_registry):
    options = secured(basic_registry)
    ask(lambda client: push(client, GREETER), credentials=LOGIN, push=True, **options)

    assert ask(pull, credentials=LOGIN, **options) == GREETER
    with pytest.raises(AuthenticationFailed, match="needs credentials"):
        ask(pull, **options)
    with pytest.raises(AuthenticationFailed, match="refused the credentials"):
        ask(pull, credentials=Credentials(USER, "wrong"), **options)
    with pytest.raises(Unreachable, match="certificate is not trusted"):
        ask(pull, basic_registry.host, insecure=False, credentials=LOGIN)


def test_the_wrong_scheme_is_named(ask, basic_registry):
    with pytest.raises(Unreachable, match="speaks HTTPS"):
        ask(Client.tags, basic_registry.host)
    with pytest.raises(Unreachable, match="plain HTTP needs `insecure`"):
        ask(Client.tags, insecure=False)


def test_bearer_tokens(ask, token_registry, token):
    options = secured(token_registry)
    for name in (f"public/{token}", f"private/{token}"):
        ask(lambda client: push(client, GREETER), name=name, credentials=LOGIN, push=True, **options)

    assert ask(pull, name=f"public/{token}", **options) == GREETER
    for login in (LOGIN, Credentials(identity_token=REFRESH_TOKEN)):
        assert ask(pull, name=f"private/{token}", credentials=login, **options) == GREETER
    with pytest.raises(AuthenticationFailed, match="needs credentials"):
        ask(pull, name=f"private/{token}", **options)
    with pytest.raises(AuthenticationFailed, match="refused the credentials"):
        ask(pull, name=f"private/{token}", credentials=Credentials(USER, "wrong"), **options)


def test_a_token_is_reused_until_it_expires(ask, front, repository):
    repository.put(GREETER)
    issued, uses = [], []

    def guard(asked):
        if asked.path == "/token":
            issued.append(f"token-{len(issued)}")
            return json_answer({"token": issued[-1]})
        uses.append(asked.headers.get("Authorization"))
        if uses[-1] is None or uses.count(uses[-1]) > 2:
            return Answer(401, headers={"WWW-Authenticate": f'Bearer realm="http://{front.host}/token",service="a,b"'})
        return None

    front.intercept = guard

    assert ask(pull, front.host) == GREETER
    assert len(issued) == 2
    assert front.log[1].query == {"service": "a,b", "scope": f"repository:{repository.name}:pull"}


def test_a_redirect_to_storage_carries_no_credentials(ask, crane, front, repository):
    repository.put(GREETER)
    with Front(crane.host) as storage:
        front.intercept = asking_for_a_password(
            lambda asked: (
                Answer(307, headers={"Location": f"http://{storage.host}{asked.path}?grant=a%2Fb%3D"})
                if "/blobs/" in asked.path
                else None
            )
        )

        assert ask(pull, front.host, credentials=LOGIN) == GREETER
        assert [asked.target.partition("?")[2] for asked in storage.log] == ["grant=a%2Fb%3D"] * 2
        assert not any("Authorization" in asked.headers for asked in storage.log)


def test_neither_a_link_nor_a_challenge_from_elsewhere_gets_credentials(ask, front):
    with Front() as elsewhere:
        challenge = {"WWW-Authenticate": f'Bearer realm="http://{elsewhere.host}/token"'}
        elsewhere.intercept = lambda asked: Answer(401, headers=challenge)
        link = f'<http://{elsewhere.host}/more>; rel="next"'
        front.intercept = asking_for_a_password(lambda asked: json_answer({"tags": ["a"]}, Link=link))

        with pytest.raises(AuthenticationFailed):
            ask(Client.tags, front.host, credentials=LOGIN)

        assert [(asked.path, asked.headers.get("Authorization")) for asked in elsewhere.log] == [("/more", None)]


@pytest.mark.parametrize("status", [307, 401])
def test_https_is_never_left_for_http(ask, front, basic_registry, status):
    directory = basic_registry.ca_file.parent
    front.use_tls(directory / "server.crt", directory / "server.key")
    with Front() as plain:
        headers = {"Location": f"http://{plain.host}/", "WWW-Authenticate": f'Bearer realm="http://{plain.host}/"'}
        front.intercept = lambda asked: Answer(status, headers=headers)

        with pytest.raises(Unreachable, match="not HTTPS"):
            ask(Client.tags, credentials=LOGIN, **secured(basic_registry) | {"host": front.host})

        assert not plain.log


def test_credentials_that_a_registry_echoes_are_not_shown(ask, front):
    def echo(asked):
        errors = [{"code": "DENIED", "message": f"{asked.headers['Authorization']} {PASSWORD}"}]
        return Answer(403, json_answer({"errors": errors}).body)

    front.intercept = asking_for_a_password(echo)
    with pytest.raises(AuthenticationFailed, match=r"DENIED: Basic \*\*\* \*\*\*\)$"):
        ask(Client.tags, front.host, credentials=LOGIN)
