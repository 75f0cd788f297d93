"""Charts rendered by the real helm, in the real sandbox. A list of objects stands in for the cluster."""

import asyncio
import time
from dataclasses import replace

import pytest

from outlast.api.objects import Key
from outlast.api.operand import OperandSpec
from outlast.api.template import TemplateSpec
from outlast.rendering import offline
from outlast.rendering.helm.runs import Kind
from outlast.rendering.request import Release, Request
from outlast.rendering.scopes import BUILT_IN
from outlast.sandbox.lookups import Seen
from outlast.sandbox.pool import Sandbox
from testkit.clusters.tools import tool


def _kinds(apis):
    for *group, version, kind in (api.split("/") for api in sorted(apis) if api.rpartition("/")[2][0].isupper()):
        yield Kind("".join(group), version, f"{kind.lower()}s", kind, ("".join(group), kind) not in BUILT_IN)


class Listed:
    def __init__(self, own, others):
        self.seen = [*(Seen(obj, True) for obj in own), *(Seen(obj, False) for obj in others)]

    async def lookup(self, kind, namespace, name):
        return [s for s in self.seen if s.obj["kind"] == kind.kind and name in ("", s.obj["metadata"]["name"])]

    async def counterpart(self, *address):
        return next((seen.obj for seen in await self.lookup(*address) if seen.own), None)


@pytest.fixture(scope="module")
def loop():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture(scope="module")
def sandbox(loop):
    sandbox = Sandbox()
    yield sandbox
    loop.run(sandbox.__aexit__())


@pytest.fixture(scope="module")
def rendering(sandbox):
    """`render`, to be awaited."""

    async def rendering(chart, values=None, *, after=None, live=None, others=(), **more):
        """`after` is the rendering that runs. `live` are objects to adopt."""
        release = Release(bool(after or live), after.memory if after else {}, bool(live), more.pop("attempt", ""))
        release = replace(release, shelved=more.pop("shelved", ()))
        apis, sourced = offline.apis(more.pop("apis", ())), tuple(more.pop("sourced", ()))
        kinds = () if more.pop("offline", False) else tuple(_kinds(apis))
        spec = OperandSpec(package="app", values=values or {}, patches=more.pop("patches", []))
        key, now = Key("shop", more.pop("name", "web")), more.pop("now", None) or time.time()
        policies, lenient = more.pop("policies", ()), more.pop("skips_broken_tests", False)
        template = TemplateSpec.model_validate({"package": "app", "version": "1.0.0", "chart": chart, **more})
        request = Request(key, spec, template, sourced, "v1.33.2", apis, None, {}, now, release, kinds, policies)
        request = replace(request, skips_broken_tests=True) if lenient else request
        return await sandbox.render(request, Listed(after.objects if after else live or (), others))

    return rendering


@pytest.fixture(scope="module")
def render(loop, rendering):
    return lambda *arguments, **options: loop.run(rendering(*arguments, **options))


@pytest.fixture
def helm_runs(tmp_path, monkeypatch):
    """Gives the command line of each `helm template` so far."""
    log, spy = tmp_path / "runs", tmp_path / "helm"
    log.touch()
    spy.write_text(f'#!/bin/sh\necho "$@" >> {log}\nexport -p > {log}.env\nexec {tool("helm")} "$@"\n')
    spy.chmod(0o755)
    monkeypatch.setenv("OUTLAST_HELM", str(spy))
    return lambda: [line for line in log.read_text().splitlines() if line.startswith("template")]
