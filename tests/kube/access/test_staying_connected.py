"""What happens after a command has started: renewals, and the server's warnings."""

import asyncio
import json
import ssl
import subprocess

import pytest
from yarl import URL

from outlast.cli.options import Cluster
from outlast.kube.access import proxies, target, tls
from outlast.kube.errors import ApiError
from outlast.kube.resources import PODS
from tests.kube.access.stand_ins import ELSEWHERE, Caller


def expire(desk, token="a"):
    desk.a.accepts = lambda proof: proof != f"Bearer {token}"


def test_a_command_keeps_its_cluster_after_use_context_and_renews_only_the_token(desk, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", f"{desk.write('a', desk.config('a'))}:{desk.write('b', desk.config('b'))}")
    cluster = Cluster()

    async def work(api):
        for words in ("use-context b", "set-credentials a --token=new"):
            subprocess.run([desk.program, "config", *words.split()], check=True)
        expire(desk)
        await api.list(PODS, api.namespace)

    cluster.run(work)
    cluster.run(lambda api: api.list(PODS, api.namespace))  # as a command does after it has asked a question
    assert (desk.a.callers, desk.b.requests) == ({Caller("a", "Bearer new")}, 0)
    desk.a.callers.clear()
    assert desk.both() == Caller("b", "Bearer b")


def test_a_token_for_another_server_is_not_taken_from_a_file_that_was_replaced(desk):
    desk.use()

    async def work(api):
        desk.use(cluster={"server": desk.b.url}, user={"token": "b"})  # as when every cluster is named "default"
        expire(desk)
        with pytest.raises(ApiError, match="Unauthorized"):
            await api.list(PODS, "default")

    Cluster().run(work)
    assert (desk.a.callers, desk.b.requests) == (set(), 0)


@pytest.mark.parametrize("first", [{}, {"expirationTimestamp": "2020-01-01T00:00:00Z"}], ids=["refused", "expired"])
def test_five_calls_all_wait_for_one_renewal(desk, first):
    version = "client.authentication.k8s.io/v1"
    plugin = desk.write("login", "#!/bin/sh\necho >> runs; sleep 0.1; cat answer")
    desk.use(user={"exec": {"apiVersion": version, "command": str(plugin)}})
    desk.write("answer", json.dumps({"apiVersion": version, "status": {"token": "a", **first}}))

    async def work(api):
        desk.write("answer", json.dumps({"apiVersion": version, "status": {"token": "new"}}))
        if not first:
            expire(desk)
        return await asyncio.gather(*(api.list(PODS, "default") for _ in range(5)))

    assert Cluster().run(work) == [[]] * 5
    assert (desk.a.callers, (desk.home / "runs").read_text()) == ({Caller("a", "Bearer new")}, "\n\n")


def test_a_pod_follows_its_token_and_ignores_the_proxy_for_registries(desk, proxy, monkeypatch):
    for name, content in {"token": "a\n", "namespace": "own", "ca.crt": (desk.home / "root.crt").read_text()}.items():
        monkeypatch.setattr(target, "SERVICE_ACCOUNT", desk.write(f"mount/{name}", content).parent)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", ELSEWHERE)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(desk.a.port))
    monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{proxy.port}")

    async def work(api):
        desk.write("mount/token", "new")
        expire(desk)
        await api.list(PODS, api.namespace)

    Cluster().run(work)
    assert (desk.a.callers, proxy.greetings) == ({Caller("a", "Bearer new", namespace="own")}, [])


def test_the_session_for_kopf_connects_alike_and_shows_a_proxy_no_token(desk, proxy):
    desk.use(user={"token": "secret", "as": "eve"}, cluster={"proxy-url": f"http://127.0.0.1:{proxy.port}"})

    async def work(api):
        async with await api.transport.separate_session(renew=False) as session:
            await (await session.get(desk.a.url + PODS.path("default"))).read()

    Cluster().run(work)
    assert desk.a.callers == {Caller("a", "Bearer secret", impersonates=("user=eve",))}
    assert [b"secret" in greeting for greeting in proxy.greetings] == [False]


def test_a_caller_hears_the_warnings_that_kubectl_prints(desk):
    desk.use()
    desk.a.warnings = [r'299 - "\"x\" is old, use y", 299 - "second"', '110 cache "stale"', '299 - "third"']
    heard = []

    async def work(api):
        await api.reporting_warnings(heard.append).list(PODS, "default")
        await api.list(PODS, "default")

    desk.kubectl()
    Cluster().run(work)
    assert heard == ['"x" is old, use y', "second", "third"]
    assert {f"Warning: {text}" for text in heard} == {e for e in desk.errors[-1].splitlines() if "Warning" in e}


def test_authorities_are_not_checked_more_strictly_than_go_does(certificates):
    """From Python 3.13 the default is strict, and refuses the authority that these tests use."""
    assert not tls.context((certificates / "root.crt").read_bytes()).verify_flags & ssl.VERIFY_X509_STRICT


@pytest.mark.parametrize(
    ("no_proxy", "direct"),
    [
        *((entry, True) for entry in ("example.org", ".example.org", "*.example.org", "API.example.org:6443")),
        *((entry, False) for entry in ("ample.org", ".api.example.org", "example.org:443", "", ",")),
    ],
)
def test_no_proxy_names_domains_as_in_go(monkeypatch, no_proxy, direct):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.delenv("no_proxy", raising=False)
    assert (proxies.from_environment(URL("https://api.example.org:6443")) is None) == direct
