"""A chart renders as it would with Helm, and what is wrong with it is named."""

import asyncio
import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from outlast.api import labels
from outlast.api.errors import InvalidValues, RenderFailed
from outlast.api.objects import Key
from outlast.api.operand import OperandSpec
from outlast.api.template import TemplateSpec
from outlast.lifecycle.charts import release
from outlast.rendering.request import Request, SourcedValue
from testkit.charts import chart, hook, subchart
from testkit.clusters.tools import PACKAGES


def config(name="c", annotations="{}", **data):
    lines = "".join(f"  {key}: {value}\n" for key, value in data.items())
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, annotations: {annotations}}}\ndata:\n{lines}"


def crd(kind):
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    spec = {"group": "example.org", "names": names, "scope": "Cluster", "versions": [{"name": "v1", "served": True}]}
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return json.dumps({**head, "metadata": {"name": f"{names['plural']}.example.org"}, "spec": spec})


def named(rendering):
    return {obj["metadata"]["name"]: obj for obj in rendering.objects}


def data(rendering):
    return named(rendering)["c"]["data"]


def test_a_plain_chart_is_rendered_once_with_no_view_and_nothing_of_our_environment(
    render, helm_runs, tmp_path, monkeypatch
):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "ours")
    told = "{{ .Release.Name }} {{ .Release.Namespace }} {{ .Capabilities.KubeVersion }} {{ .Release.IsUpgrade }}"
    plain = chart("# it is now time to look up\n" + config(told=told, a="{{ .Values.a }}"), {"a": "default"})
    first = render(plain)
    assert data(first) == {"told": "web shop v1.33.2 false", "a": "default"}
    assert first.origins == {"/ConfigMap/shop/c": "app/templates/app.yaml:3"}
    assert data(render(plain, {"a": "given"}, after=first)) == {"told": "web shop v1.33.2 true", "a": "given"}
    assert len(helm_runs()) == 2 and not any("--dry-run" in run for run in helm_runs())
    assert not re.search(r"AWS_|export PATH=|HELM_KUBEAPISERVER", (tmp_path / "runs.env").read_text())


def test_capabilities_are_the_clusters_and_not_those_that_helm_was_built_with(render):
    asked = ("policy/v1", "policy/v1beta1", "example.org/v1/Widget")
    text = config(has=" ".join(f'{{{{ .Capabilities.APIVersions.Has "{api}" }}}}' for api in asked))
    assert data(render(chart(text), apis=["example.org/v1/Widget"]))["has"] == "true false true"


def test_crds_come_from_enabled_subcharts_only_are_kept_and_count_as_served(render):
    asks = " ".join(f'{{{{ .Capabilities.APIVersions.Has "example.org/v1/{kind}" }}}}' for kind in ("Widget", "Gadget"))
    files = {
        "crds/widget.yaml": crd("Widget"),
        **subchart(config('"on-{{ .Values.global.x }}"'), name="one", files={"crds/a.yaml": crd("Widget")}),
        **subchart(config("two"), name="two", files={"crds/gadget.yaml": crd("Gadget")}),
    }
    widget = "apiVersion: example.org/v1\nkind: Widget\n"
    widget += 'metadata: {name: w{{ len (lookup "example.org/v1" "Widget" "" "w") }} }'
    needs = [{"name": name, "version": "1.0.0", "condition": f"{name}.enabled"} for name in ("one", "two")]
    values = {"one": {"enabled": True}, "two": {"enabled": False}, "global": {"x": "g"}}
    found = named(
        render(chart({"c.yaml": config(has=asks), "w.yaml": widget}, values, files=files, dependencies=needs))
    )
    assert found.keys() == {"c", "w0", "on-g", "widgets.example.org"}
    assert found["c"]["data"]["has"] == "true false"
    assert found["widgets.example.org"]["metadata"]["annotations"] == {labels.KEEP: "true"}
    assert "namespace" not in found["w0"]["metadata"]


def test_what_helm_tolerates_is_tolerated(render):
    documents = (
        config(a="first") + "  a: last\n",
        "# only a comment\n",
        config("kept", "{helm.sh/resource-policy: keep}"),
        config("kept", "{helm.sh/resource-policy: keep}"),
        "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: listed}}\n",
    )
    found = named(render(chart({"a.yaml": "---\n".join(documents).replace("\n", "\r\n"), "NOTES.txt": "kind: no"})))
    assert found.keys() == {"c", "kept", "listed"} and found["c"]["data"] == {"a": "last"}
    assert found["kept"]["metadata"]["annotations"][labels.KEEP] == "true"


def test_hooks_are_handed_over_in_running_order_and_are_not_among_the_objects(render):
    documents = (
        config("c"),
        config("c", "{helm.sh/hook: 'pre-install, Post-Upgrade', helm.sh/hook-weight: '5'}"),
        config("z", "{helm.sh/hook: pre-install, helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: hook-failed}"),
        config("t", "{helm.sh/hook: test-success}").replace("name: t", "generateName: t-"),
        config("old", "{helm.sh/hook: crd-install}"),
    )
    rendering = render(chart("---\n".join(documents)))
    assert list(named(rendering)) == ["c"]
    assert [(h.manifest["metadata"]["name"][:2], h.events, h.weight, h.delete_policies) for h in rendering.hooks] == [
        ("z", ("pre-install",), -1, ("hook-failed",)),
        ("t-", ("test",), 0, ("before-hook-creation",)),
        ("c", ("pre-install", "post-upgrade"), 5, ("before-hook-creation",)),
    ]
    assert {hook.manifest["metadata"]["namespace"] for hook in rendering.hooks} == {"shop"}


def test_a_wrapper_gives_the_values_adds_objects_and_holds_the_chart_to_its_privileges(render):
    wrapper = "size: {{ values.size }}\npassword: {{ secret('db') }}"
    text = config(size="{{ .Values.size | quote }}", password="{{ .Values.password | quote }}")
    parameters = {"properties": {"size": {"type": "integer", "default": 3}}}
    patch = {"target": {"kind": "ConfigMap", "name": "c"}, "patch": [{"op": "add", "path": "/data/p", "value": "q"}]}
    own = {"parameters": parameters, "manifests": config("more"), "patchable": ["/data"], "patches": [patch]}
    rendering = render(chart(text, wrapper=wrapper), **own)
    assert data(rendering) == {"size": "3", "password": rendering.generated["secret:db"], "p": "q"}
    assert "more" in named(rendering)
    for annotations in ("{}", "{helm.sh/hook: pre-install}"):
        with pytest.raises(RenderFailed, match="outside the Operand's namespace"):
            render(chart(config("c, namespace: kube-system", annotations), wrapper=""))


SCHEMA = {"values.schema.json": json.dumps({"properties": {"size": {"type": "integer"}}})}


@pytest.mark.parametrize(
    ("broken", "kind", "message"),
    [
        (chart('\n\na: 1\nb: {{ required "give a host" .Values.host }}'), InvalidValues, r"app.yaml:2: give a host$"),
        (chart('{{ fail "no\\nway" }}'), InvalidValues, r"^app/templates/app.yaml:1: no way$"),
        (chart("", {"size": "big"}, files=SCHEMA), InvalidValues, r"^app/values.schema.json: values.size: .*integer"),
        (chart("", kubeVersion=">=1.99.0"), RenderFailed, r"^Chart.yaml: .*>=1.99.0.*v1.33.2"),
        (chart("a: 1\n{{ nothing }}"), RenderFailed, r'app.yaml:2: invalid template: function "nothing" not defined'),
        (chart("a: {{ .Values.a.b }}"), RenderFailed, r"^app/templates/app.yaml:1: <.Values.a.b>: nil pointer"),
        (chart("a: b: c"), RenderFailed, r"^app/templates/app.yaml: what it renders is not valid YAML"),
        (chart("apiVersion: v1\nkind: Secret\nmetadata: {}"), RenderFailed, r"app.yaml:2: Secret: metadata.name: req"),
        (chart('{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}'), RenderFailed, "nested reference"),
        (chart("{{ until 2000000000 }}"), RenderFailed, "limit of 256 MiB of memory"),
        (chart('# {{ repeat 26000000 "x" }}'), RenderFailed, "more than 24 MiB|256 MiB of memory"),
        (chart("", dependencies=[{"name": "db", "version": "1.0.0"}]), RenderFailed, "missing in charts/.*db"),
        ({**chart(""), "archive": "bm8="}, RenderFailed, "cut short, damaged or not a .tgz"),
    ],
)
def test_a_fault_is_named(render, broken, kind, message):
    with pytest.raises(kind, match=message):
        render(broken)


def test_a_name_that_helm_refuses_is_named(render):
    with pytest.raises(RenderFailed, match="at most 53 characters"):
        render(chart(config()), name="a" * 54)


def test_a_runaway_is_stopped_once_and_delays_neither_jinja_nor_another_chart(loop, sandbox, rendering, helm_runs):
    runaway = chart("{{ $n := until 2000 }}{{ range $n }}{{ range $n }}{{ range $n }}{{ end }}{{ end }}{{ end }}")
    jinja = TemplateSpec(package="app", version="1.0.0", manifests=config())

    async def scenario():
        stuck = asyncio.create_task(rendering(runaway, attempt="1"))
        while not helm_runs():
            await asyncio.sleep(0.01)
        await sandbox.render(Request(Key("shop", "a"), OperandSpec(package="app"), jinja, (), "", set(), None, {}, 0))
        await rendering(chart(config()), name="other")
        assert not stuck.done()
        for attempt in (stuck, rendering(runaway, attempt="1")):
            with pytest.raises(RenderFailed, match="limit of 10 s of CPU time"):
                await attempt

    loop.run(scenario())
    assert len(helm_runs()) == 2


def test_without_helm_a_chart_says_what_to_install_and_jinja_works(render, monkeypatch):
    monkeypatch.delenv("OUTLAST_HELM")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(RenderFailed, match=r"no `helm` on the PATH; install Helm 3\.17 or later"):
        render(chart(config()))
    assert render(None, manifests=config()).objects


def test_the_image_has_the_helm_that_the_tests_run():
    (version,) = re.findall(r"HELM_VERSION=(\S+)", (Path(__file__).parents[2] / "Dockerfile").read_text())
    assert f"kubernetes-helm=={version}" in PACKAGES


def test_a_schema_makes_helm_fetch_nothing(render):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        schema = {"$schema": f"{url}/meta", "properties": {"a": {"$ref": f"{url}/a"}, "b": {"$ref": "#/$defs/b"}}}
        checked = chart(config(), files={"values.schema.json": json.dumps(schema | {"$defs": {"b": {"const": 1}}})})
        try:
            assert render(checked, {"a": 1, "b": 1}).objects
            with pytest.raises(InvalidValues, match=r"values\.b"):
                render(checked, {"b": 2})
        finally:
            server.shutdown()
    assert asked == []


def test_lookup_finds_objects_and_lists_and_what_it_found_in_a_secret_stays_out_of_messages(render):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}
    secret["data"] = {"k": base64.b64encode(b"opensesame").decode()}
    found = '(lookup "v1" "Secret" "shop" "s").data.k | b64dec'
    text = config(
        one=f"{{{{ {found} }}}}",
        all='x{{ len (lookup "v1" "Secret" "" "").items }}',
        none='x{{ len (lookup "v1" "Secret" "shop" "t") }}',
    )
    rendering = render(chart(text), others=[secret])
    assert data(rendering) == {"one": "opensesame", "all": "x1", "none": "x0"}
    assert "opensesame" in rendering.sensitive
    with pytest.raises(InvalidValues, match=r"app.yaml:1: <hidden>$"):
        render(chart(f"{{{{ {found} | fail }}}}"), others=[secret])
    assert (
        data(render(chart(config(none='x{{ len (lookup "v1" "Secret" "shop" "s") }}')), offline=True))["none"] == "x0"
    )


def test_a_document_of_values_lies_under_the_operands_own_and_hides_only_what_may_be_secret(render):
    document = "\ufeff# saved\r\nimage: {repository: example.org/shop, tag: old}\r\ndb: {password: pw1, port: 5432}\r\n"
    sourced = [SourcedValue(".", document, True), SourcedValue("debug", "false", False)]
    text = config(all="{{ toJson .Values | quote }}") + "{{ if .Values.fail }}{{ fail (toJson .Values) }}{{ end }}"
    opened = chart(text, {"debug": True})
    assert json.loads(data(render(opened, {"image": {"tag": "new\u2028😀"}}, sourced=sourced))["all"]) == {
        "image": {"repository": "example.org/shop", "tag": "new\u2028😀"},
        "db": {"password": "pw1", "port": 5432},
        "debug": False,
    }
    with pytest.raises(InvalidValues, match=r'"password":"<hidden>","port":5432.*example.org/shop'):
        render(opened, {"fail": True}, sourced=sourced)
    with pytest.raises(InvalidValues, match=r"valuesFrom\[0\]: .* must hold a YAML mapping of values; see its line 2$"):
        render(opened, sourced=[SourcedValue(".", "hunter2: 1\nhunter2: 2", True)])


def test_a_document_of_values_is_checked_against_a_templates_parameters_without_showing_a_secret(render):
    own = {"manifests": config(a="{{ values.token }}"), "parameters": {"properties": {"token": {"maxLength": 5}}}}
    assert data(render(None, sourced=[SourcedValue(".", "token: abc", True)], **own)) == {"a": "abc"}
    with pytest.raises(InvalidValues, match=r"values\.token: .* the value from a Secret is not$"):
        render(None, sourced=[SourcedValue(".", "token: opensesame", True)], **own)


BROKEN_TESTS = {
    "malformed": (hook("Pod", "t", "test", "spec: {containers: [{args: [80]}]}"), "expected a string"),
    "out of reach": (hook("Namespace", "t", "test-success"), "needs clusterScoped"),
}


@pytest.mark.parametrize("case", BROKEN_TESTS)
def test_a_broken_test_hook_stops_its_author_but_not_the_operator(render, case):
    broken, problem = BROKEN_TESTS[case]
    secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {a: {{ randAlpha 12 }} }"
    templates = {"a.yaml": broken, "b.yaml": hook("ConfigMap", "sound", "test"), "c.yaml": secret}
    with pytest.raises(RenderFailed, match=problem):
        render(chart(templates, wrapper=""))
    rendering = render(chart(templates, wrapper=""), skips_broken_tests=True)
    assert [each.manifest["metadata"]["name"] for each in rendering.hooks] == ["sound"]
    assert labels.GENERATED in named(rendering)["s"]["metadata"]["annotations"]


def test_a_broken_hook_that_is_more_than_a_test_stops_the_operator_too(render):
    with pytest.raises(RenderFailed, match="spec: required"):
        render(chart(hook("Pod", "t", "test,post-install")), skips_broken_tests=True)


def test_the_operator_asks_for_broken_tests_to_be_skipped(loop, sandbox):
    async def survey():
        return SimpleNamespace(resources={})

    site = SimpleNamespace(api=SimpleNamespace(discovery=SimpleNamespace(survey=survey)))  # a stand-in
    template = TemplateSpec(package="app", version="1.0.0", chart=chart(config() + BROKEN_TESTS["malformed"][0]))
    request = Request(Key("shop", "web"), OperandSpec(package="app"), template, (), "v1.33.2", frozenset(), None, {}, 0)
    assert list(named(loop.run(release.render(site, sandbox, request)))) == ["c"]


def test_a_crd_file_may_begin_with_any_comment(render):
    files = {"crds/widget.yaml": f"# crds for widgets\n{crd('Widget')}"}
    found = render(chart(config(size='"{{ .Files.Get "crds/widget.yaml" | len }}"'), files=files))
    assert named(found).keys() == {"c", "widgets.example.org"}
