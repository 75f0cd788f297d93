"""The real kubectl and outlast read the same files, and must arrive at the same server as the same user."""

import base64
import json

import pytest
import yaml

from tests.kube.access.stand_ins import ELSEWHERE, ApiServer, Caller, id_token

A, B = Caller("a", "Bearer a"), Caller("b", "Bearer b")
V1 = "client.authentication.k8s.io/v1"


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def plugin(desk, script, **fields):
    desk.write(".kube/bin/login", f"#!/bin/sh\n{script}\n")
    return {"exec": {"apiVersion": V1, "command": "./bin/login", "interactiveMode": "IfAvailable", **fields}}


def grant(version=V1, **status):
    return f"cat <<'END'\n{json.dumps({'apiVersion': version, 'kind': 'ExecCredential', 'status': status})}\nEND"


@pytest.mark.parametrize(
    ("files", "flags", "expected"),
    [
        ("a:b", "", A),
        ("b:a", "", B),
        (":empty:comments:absent::b:a:b", "", B),
        ("only-context:a:b", "", B),
        ("a:a-elsewhere", "", A),
        ("a-elsewhere:a", "", Caller("b", "Bearer b", namespace="team")),
        ("a:b", "--context b", B),
        ("a:b", "--cluster b", Caller("b", "Bearer a")),
        ("a:b", "--user b -n team", Caller("a", "Bearer b", namespace="team")),
        ("a", "--kubeconfig b", B),
        ("a", "--kubeconfig absent", None),
        ("a", "--kubeconfig b --context a", None),
        ("a", "--cluster b", None),
        ("a", "--user b", None),
        ("a:broken", "", None),
        ("twice", "", None),
    ],
)
def test_the_same_cluster_is_chosen(desk, monkeypatch, files, flags, expected):
    a, b = desk.config("a"), desk.config("b", namespace="team")
    lists = ("clusters", "users", "contexts")
    b["contexts"][0]["context"] |= {"cluster": "a", "user": "a"}
    elsewhere = a | {key: [b[key][0] | {"name": "a"}] for key in lists}
    twice = a | {"clusters": a["clusters"] + elsewhere["clusters"]}
    others = {"empty": "", "comments": "# none\n", "only-context": "current-context: b", "broken": "{", "twice": twice}
    for name, content in {"a": a, "b": desk.config("b"), "a-elsewhere": elsewhere, **others}.items():
        desk.write(name, content)
    desk.use("b", user={"token": "never read"})
    monkeypatch.setenv("KUBECONFIG", files)
    assert desk.both(*flags.split()) == expected


def test_a_path_is_resolved_beside_the_file_that_names_it(desk, monkeypatch):
    user = {"client-certificate": "my.crt", "client-key": "../carol.key", "tokenFile": "token"}
    config = desk.config(user=user, cluster={"certificate-authority": "ca.crt"})
    for key in ("users", "clusters"):
        desk.write(f"{key}/config", {key: config.pop(key)})
    desk.write("config", config)
    desk.write("users/token", "from-file\n")
    desk.write("users/my.crt", (desk.home / "carol.crt").read_text())
    desk.write("clusters/ca.crt", (desk.home / "root.crt").read_text())
    monkeypatch.setenv("KUBECONFIG", "config:users/config:clusters/config")
    assert desk.both() == Caller("a", "Bearer from-file", "carol")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
        lambda text: f"# mine\n---\n{text}preferences: {{}}\nunknown: 2024-01-01\n---\n",
    ],
    ids=["Notepad", "PowerShell", "JSON with tabs", "comments and more documents"],
)
def test_a_file_is_read_however_it_was_saved(desk, save):
    desk.write(".kube/config", save(yaml.safe_dump(desk.config())))
    assert desk.both() == A


@pytest.mark.parametrize(
    ("user", "flags", "expected"),
    [
        ({"as": "eve"}, "", ("user=eve",)),
        ({}, "--as eve --as-group x --as-group y --as-uid 7", ("group=x", "group=y", "uid=7", "user=eve")),
        ({"as": "eve", "as-groups": ["x"]}, "--as bob", ("group=x", "user=bob")),
        ({"as": "eve", "as-user-extra": {"a/b": ["1", "2"]}}, "", ("extra-a%2fb=1", "extra-a%2fb=2", "user=eve")),
        ({}, "--as-group x", None),
    ],
)
def test_the_same_user_is_impersonated(desk, user, flags, expected):
    desk.use(user={"token": "a", **user})
    assert desk.both(*flags.split()) == (expected and Caller("a", "Bearer a", impersonates=expected))


@pytest.mark.parametrize(
    ("user", "proof"),
    [
        ({"tokenFile": "token"}, "Bearer from-file"),
        ({"tokenFile": "token", "token": "inline"}, "Bearer from-file"),
        ({"tokenFile": "absent", "token": "inline"}, "Bearer inline"),
        ({"tokenFile": "absent"}, None),
        ({"username": "me", "password": "pw"}, "Basic bWU6cHc="),
        (
            {"token": "inline", "exec": {"apiVersion": V1, "command": "false", "interactiveMode": "Never"}},
            "Bearer inline",
        ),
        ({"client-certificate": "../carol.crt", "client-key": "../root.key"}, None),
        ({"auth-provider": {"name": "azure"}}, None),
    ],
)
def test_the_same_credential_is_sent(desk, user, proof):
    desk.write(".kube/token", "from-file\r\n")
    desk.use(user=user)
    assert desk.both() == (proof and Caller("a", proof))


def test_certificates_may_be_inline_and_the_server_may_have_a_path(desk):
    user = {
        f"client-{name}-data": encoded(desk.home / f"carol.{end}")
        for name, end in [("certificate", "crt"), ("key", "key")]
    }
    authority = {"certificate-authority": None, "certificate-authority-data": encoded(desk.home / "root.crt")}
    desk.use(user=user, cluster={"server": f"{desk.a.url}/k8s/clusters/c-1/", **authority})
    assert desk.both() == Caller("a", certificate="carol", prefix="/k8s/clusters/c-1")


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_no_token_crosses_a_network_in_the_clear(desk, scheme):
    with ApiServer("plain") as desk.a:
        desk.use(cluster={"server": f"{scheme}{ELSEWHERE}:{desk.a.port}"}, user={"token": "a", "as": "eve"})
        assert desk.both() == Caller("plain", impersonates=("user=eve",))
        desk.use(cluster={"server": desk.a.url}, user={"token": "a"})
        assert desk.outlast() == Caller("plain", "Bearer a")  # unlike kubectl, to a relay on this machine


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"certificate-authority": "../intermediate.crt"}, A),
        ({"certificate-authority": "../stranger.crt"}, None),
        ({"certificate-authority": "../root.key"}, None),
        ({"certificate-authority": None}, None),
        ({"certificate-authority": None, "insecure-skip-tls-verify": True}, A),
        ({"tls-server-name": "kubernetes"}, A),
        ({"tls-server-name": "another"}, None),
    ],
)
def test_the_same_servers_are_trusted(desk, fields, expected):
    desk.use(cluster=fields)
    assert desk.both() == expected


def test_a_plugin_gets_the_same_input_and_its_sign_in_code_is_shown(desk):
    script = f'echo "$1 $COLOUR $KUBERNETES_EXEC_INFO" >> told; echo enter WXYZ >&2\n{grant(token="granted")}'
    user = plugin(desk, script, args=["one"], env=[{"name": "COLOUR", "value": "red"}], provideClusterInfo=True)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    desk.use(user=user, cluster={"tls-server-name": "kubernetes", "extensions": [extension]})
    assert desk.both() == Caller("a", "Bearer granted")
    assert all("enter WXYZ" in error for error in desk.errors)
    theirs, ours = map(json.loads, (desk.home / "told").read_text().split("one red ")[1:])
    assert ours == theirs


def test_a_plugin_may_grant_a_certificate(desk):
    certificate, key = ((desk.home / f"carol.{end}").read_text() for end in ("crt", "key"))
    desk.use(user=plugin(desk, grant(clientCertificateData=certificate, clientKeyData=key)))
    assert desk.both() == Caller("a", certificate="carol")


@pytest.mark.parametrize(
    ("script", "fields", "shown"),
    [
        ("echo session expired >&2; exit 1", {}, "session expired"),
        ("", {"command": "no-such-plugin", "installHint": "brew install it"}, "brew install it"),
        ("echo hello", {}, ""),
        (grant(), {}, ""),
        (grant(f"{V1}beta1", token="t"), {}, ""),
        (grant(token="t"), {"interactiveMode": "Always"}, "terminal"),
    ],
    ids=["fails", "absent", "not JSON", "no token", "another version", "needs a terminal"],
)
def test_nothing_is_sent_when_a_plugin_fails(desk, script, fields, shown):
    desk.use(user=plugin(desk, script, **fields))
    assert (desk.both(), desk.a.requests) == (None, 0)
    assert all(shown in error for error in desk.errors)


def test_an_expired_id_token_is_refreshed_and_saved_for_either_program(desk):
    issuer = {"idp-issuer-url": desk.b.url, "idp-certificate-authority": str(desk.home / "root.crt"), "client-id": "c"}
    expired = {
        "auth-provider": {"name": "oidc", "config": {**issuer, "id-token": id_token(1), "refresh-token": "first"}}
    }
    for first, second in [(desk.kubectl, desk.outlast), (desk.outlast, desk.kubectl)]:
        path, desk.b.refresh_tokens = desk.use(user=expired), []
        assert first() == second() == Caller("a", f"Bearer {id_token(2**32)}")
        assert ["refresh_token=first" in form for form in desk.b.refresh_tokens] == [True]
        assert "refresh-token: second" in path.read_text()


@pytest.mark.parametrize(
    ("variables", "proxy_url", "proxied"),
    [
        ({"HTTPS_PROXY": "http://{}"}, None, True),
        ({"https_proxy": "{}", "NO_PROXY": "10.0.0.0/8,.example.org"}, None, True),
        ({"HTTPS_PROXY": "http://{}", "no_proxy": "example.org, 0.0.0.0/8"}, None, False),
        ({"HTTPS_PROXY": "http://{}", "NO_PROXY": "*"}, None, False),
        ({"HTTP_PROXY": "http://{}"}, None, False),
        ({"NO_PROXY": "*"}, "http://{}", True),
        ({}, "socks5://{}", True),
    ],
)
def test_the_same_proxy_is_used(desk, proxy, monkeypatch, variables, proxy_url, proxied):
    address = f"127.0.0.1:{proxy.port}"
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(address))
    desk.use(
        cluster={"server": f"https://{ELSEWHERE}:{desk.a.port}", "proxy-url": proxy_url and proxy_url.format(address)}
    )
    for program in (desk.kubectl, desk.outlast):
        proxy.greetings.clear()
        assert (program(), bool(proxy.greetings)) == (A, proxied)


def test_loopback_is_reached_directly_and_a_proxy_gets_its_own_password(desk, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:pw@127.0.0.1:{proxy.port}")
    desk.use()
    assert (desk.both(), proxy.greetings) == (A, [])
    desk.use(cluster={"server": f"https://{ELSEWHERE}:{desk.a.port}"})
    assert desk.both() == A
    assert all(b"Proxy-Authorization: Basic bWU6cHc=" in greeting for greeting in proxy.greetings)


@pytest.mark.parametrize(
    ("user", "fields"),
    [
        ({"token": "a", "username": "me", "password": "pw"}, {}),
        ({"token": "a"}, {"insecure-skip-tls-verify": True}),
        ({"auth-provider": {"name": "gcp", "config": {"access-token": "a"}}}, {}),
    ],
)
def test_some_files_that_kubectl_refuses_have_always_worked_here(desk, user, fields):
    desk.use(user=user, cluster=fields)
    assert (desk.kubectl(), desk.outlast()) == (None, A)
