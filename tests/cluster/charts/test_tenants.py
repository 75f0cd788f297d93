"""Whatever a tenant's values make a wrapped chart look up, it finds only what it is meant to see."""

import asyncio
import json
from contextlib import AsyncExitStack

from hypothesis import example, given, settings
from hypothesis import strategies as st

from outlast.api import labels
from outlast.api.errors import InvalidValues, RenderFailed
from outlast.api.record import Record
from outlast.api.template import TemplateSpec
from outlast.kube.client import connect
from outlast.lifecycle import revise
from outlast.lifecycle.site import Site
from outlast.sandbox.pool import Sandbox
from testkit.charts import chart, write_chart
from testkit.clusters.tools import tool

TEMPLATE = """
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: seen}
    data: {found: {{ lookup .Values.api .Values.kind .Values.namespace .Values.name | toJson | quote }} }
"""


def test_a_tenant_reads_nothing_through_lookup(cluster, namespace, create_namespace):
    elsewhere, watched = create_namespace("other"), {labels.WATCH: "true"}
    for where, name, marks, text in (
        (namespace, "watched", watched, "public"),
        (namespace, "private", {}, "confidential"),
        (namespace, "neighbours", labels.owner_labels(namespace, "neighbour"), "confidential"),
        (elsewhere, "watched", watched, "confidential"),
        (elsewhere, "private", labels.owner_labels(namespace, "hello"), "confidential"),
    ):
        metadata = {"name": name, "namespace": where, "labels": marks, "annotations": {"note": text}}
        for kind in ("Secret", "ConfigMap", "ServiceAccount"):
            cluster.create({"apiVersion": "v1", "kind": kind, "metadata": metadata})
    parameters = {"additionalProperties": {"type": "string"}}
    wrapped = {"package": "app", "version": "1.0.0", "parameters": parameters}
    template = TemplateSpec.model_validate(wrapped | {"chart": chart(TEMPLATE, wrapper="{{ values }}")})

    async def found(values, adopt):
        spec = {"package": "app", "values": values, "adopt": adopt}
        site = Site.live(api, Record(namespace=namespace, name="hello", spec=spec))
        try:
            return json.dumps((await revise.render(site, sandbox, template, "", await revise.gather(site))).objects)
        except (InvalidValues, RenderFailed) as error:
            return str(error)

    @settings(max_examples=30, deadline=None, derandomize=True, database=None)
    @given(
        st.sampled_from(["Secret", "ConfigMap", "ServiceAccount"]),
        st.sampled_from([namespace, elsewhere, "", f"{namespace}/../{elsewhere}", f"{namespace}?watch=0"]),
        st.sampled_from(["", "watched", "private", "neighbours", "..", "private/status", "watched%2F..%2Fprivate"]),
        st.booleans(),
    )
    @example("Secret", namespace, "watched", False)
    @example("Secret", namespace, "private", True)
    @example("Secret", elsewhere, "private", False)
    @example("Secret", "", "", True)
    def check(kind, where, name, adopt):
        text = loop.run(found({"api": "v1", "kind": kind, "namespace": where, "name": name}, adopt))
        assert "confidential" not in text
        asks_for_watched = (where, name) in ((namespace, "watched"), (namespace, ""), ("", ""))
        assert ("public" in text) == (asks_for_watched and kind != "ServiceAccount"), text

    with asyncio.Runner() as loop:
        stack = AsyncExitStack()
        api = loop.run(stack.enter_async_context(connect(str(cluster.kubeconfig))))
        sandbox = loop.run(stack.enter_async_context(Sandbox()))
        try:
            check()
        finally:
            loop.run(stack.aclose())


def test_a_wrapped_chart_finds_the_hook_that_it_adopts_though_helm_did_not_mark_it(cluster, namespace, tmp_path):
    hook = """
        {{- $found := lookup "v1" "Secret" .Release.Namespace "key" }}
        {{- if and .Release.IsUpgrade (not $found) }}{{ fail "an upgrade needs the key" }}{{ end }}
        apiVersion: v1
        kind: Secret
        metadata: {name: key, annotations: {helm.sh/hook: pre-install}}
        data: {key: {{ randAlpha 12 | b64enc }} }
        ---
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: seen}
        data: {key: "{{ dig "data" "key" "" $found }}"}
    """
    cluster.run([tool("helm"), "install", "hello", write_chart(tmp_path, hook), "-n", namespace])
    template = TemplateSpec.model_validate({"package": "app", "version": "1.0.0", "chart": chart(hook, wrapper="")})

    async def render():
        async with connect(str(cluster.kubeconfig)) as api, Sandbox() as sandbox:
            site = Site.live(api, Record(namespace=namespace, name="hello", spec={"package": "app", "adopt": True}))
            return await revise.render(site, sandbox, template, "", await revise.gather(site))

    (seen,) = asyncio.run(render()).objects
    assert seen["data"] == cluster.get("Secret", "key", namespace)["data"]
