import base64
import gzip
import json

import pytest

from outlast.api import limits
from outlast.api.errors import InvalidTemplate, InvalidValues, OutlastError, RenderFailed
from outlast.authoring.folder import template_from_files
from outlast.authoring.reading import read_documents

SPEC = b"package: app\nversion: 1.0.0\n"
CONFIG = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
ROLE = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r, namespace: team}}"


def folder(**files):
    return template_from_files({"template.yaml": SPEC} | {n.replace("_", "."): t.encode() for n, t in files.items()})


def test_scalars_are_read_as_kubectl_reads_them(fields):
    text = "v: [y, No, on, 0777, 0o17, 0x1F, 1_000, 1e3, 1.10, 089, 1:30, 2024-01-01, =, ~, 1.2.3, .5, !!str 1]"
    expected = [True, False, True, 511, 15, 31, 1000, 1000, 1.1, 89, "1:30", "2024-01-01", "=", None, "1.2.3", 0.5, "1"]
    assert json.dumps(fields(text)["v"]) == json.dumps(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: {{ nope }}", "b.yaml.j2:2: 'nope' is undefined"),
        ("a: 1\nb: {{ operand.nam }}", "b.yaml.j2:2: 'nam' is undefined; did you mean 'name'"),
        ("\n\nb: {{ [nope] }}", "b.yaml.j2:3: 'nope' is undefined"),
        ("\n{% if %}", "b.yaml.j2:2: invalid Jinja"),
        ("\n{{ 1 | nofilter }}", "b.yaml.j2:2: invalid Jinja: No filter named"),
        ("\n{% include 'a' %}", "b.yaml.j2:2: include is not supported"),
        ("\n\n{{ 1 / 0 }}", "b.yaml.j2:3: ZeroDivisionError"),
        ("\n\n{{ broken() }}", "a.yaml.j2:2: 'inner' is undefined"),
        ("{% macro f() %}{{ f() }}{% endmacro %}\n{{ f() }}", "b.yaml.j2:1: a macro or loop calls itself"),
        ("l:\n{% for i in range(9) %}\n- {{ i }}\n{% endfor %}\nb: c: d", "b.yaml.j2:5: invalid YAML"),
        ("{% if false %}\n\n{% endif %}\na: 1\n{{ '' }}: 1\na: 2", "b.yaml.j2:6: the key 'a' appears twice"),
        ("---\n---\napiVersion: v1\nkind: Secret", "b.yaml.j2:3: Secret: metadata: required"),
        (CONFIG + "data: {port: 80}", "b.yaml.j2:1: ConfigMap a: data.port: expected a string, got a number; put it"),
        (CONFIG + "---\n" + CONFIG, "b.yaml.j2:5: ConfigMap team/a is rendered twice; first at b.yaml.j2:1"),
        ("\nhello", "b.yaml.j2:2: expected a Kubernetes object, got a string"),
        ("\n{{ ''.__class__.__mro__ }}", "b.yaml.j2:2: access to attribute '__class__'"),
        ("a: {{ secret }}", "b.yaml.j2:1: the result is a function"),
    ],
)
def test_a_fault_names_its_file_and_line(rendering, text, message):
    with pytest.raises(RenderFailed) as failure:
        rendering(folder(a_yaml_j2="{% macro broken() %}\n{{ inner }}{% endmacro %}", b_yaml_j2=text))
    assert str(failure.value).startswith(message)


def test_an_author_can_refuse_values(fields):
    with pytest.raises(InvalidValues, match="manifests:2: pick one"):
        fields("{{ fail('pick one') }}")


def test_a_plain_file_is_literal_and_its_lists_are_flattened(rendering):
    data = {"alert": "{{ $labels.job }} {% endraw %} {# x\n--- # outlast jinja: b\n"}
    items = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data} for name in "ab"]
    result = rendering(folder(a_json=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=1)))
    assert [obj["data"] for obj in result.objects] == [data, data]
    assert list(result.origins.values()) == ["a.json:5", "a.json:15"]


def test_later_files_see_the_macros_and_variables_of_earlier_ones(rendering):
    first = "{% set name = 'shared' %}{% macro meta() %}{name: {{ name }} }{% endmacro %}"
    [obj] = rendering(folder(a_j2=first, b_yaml_j2="apiVersion: v1\nkind: Secret\nmetadata: {{ meta() }}")).objects
    assert obj["metadata"] == {"name": "shared", "namespace": "team"}


def test_templates_see_the_operand_the_template_and_the_cluster(fields):
    text = """v: {{ [operand.name, operand.namespace, template.package, template.version, "apps/v1" in cluster.apis,
        cluster.version is atleast "1.34.1", cluster.version is atleast "1.100"] }}"""
    assert fields(text)["v"] == ["hello", "team", "app", "1.0.0", True, True, False]


def test_the_name_of_a_rules_target_is_rendered(rendering):
    rule = {"condition": "Done", "target": {"kind": "Job", "name": "{{ operand.name }}-x"}, "celExpressions": ["true"]}
    assert rendering("", conditionRules=[rule]).rules[0].target.name == "hello-x"


def test_what_is_not_the_authors_to_say_is_dropped(rendering):
    secret, role, webhook = rendering(
        """
        apiVersion: v1
        kind: Secret
        metadata: {name: a, uid: x, creationTimestamp: null, ownerReferences: [{uid: y}], labels: {empty: }}
        data: {a: YQ==, b: YQ==}
        stringData: {b: b}
        type:
        status: {}
        ---
        {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r},
         aggregationRule: {}, rules: []}
        ---
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingWebhookConfiguration
        metadata: {name: w}
        webhooks: [{clientConfig: {caBundle: Cg==}}]
        """,
        clusterScoped=True,
    ).objects
    metadata = {"name": "a", "namespace": "team", "labels": {"empty": ""}}
    assert secret == {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"a": "YQ==", "b": "Yg=="}}
    assert "rules" not in role
    assert webhook["webhooks"] == [{"clientConfig": {}}]


def test_a_cluster_scoped_object_needs_the_privilege(rendering):
    assert rendering(ROLE, clusterScoped=True).objects[0]["metadata"] == {"name": "r"}
    with pytest.raises(RenderFailed, match="ClusterRole r: it is cluster-scoped"):
        rendering(ROLE)
    with pytest.raises(RenderFailed, match="Thing t: it is cluster-scoped"):
        rendering("{apiVersion: a.org/v1, kind: Thing, metadata: {name: t}}", scopes={("a.org", "Thing"): False})


def test_a_crd_in_the_template_gives_its_kinds_scope(rendering):
    manifests = """
        {apiVersion: a.org/v1, kind: Thing, metadata: {name: t, namespace: x}}
        ---
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: things.a.org}
        spec: {group: a.org, names: {kind: Thing}, scope: Cluster}
        """
    assert rendering(manifests, clusterScoped=True).objects[0]["metadata"] == {"name": "t"}


def test_another_namespace_needs_the_privilege_and_outlasts_own_is_never_open(rendering):
    manifests = "{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: {{ values.n }} }}"
    assert rendering(manifests, {"n": "mon-1"}, targetNamespaces=["mon-*"]).objects
    with pytest.raises(RenderFailed, match="needs kube-system in targetNamespaces"):
        rendering(manifests, {"n": "kube-system"}, targetNamespaces=["mon-*"], clusterScoped=True)
    with pytest.raises(RenderFailed, match="outlast's own"):
        rendering(manifests, {"n": "outlast-state"}, targetNamespaces=["*"])


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
TOWER = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 300))
MANY = "{% for n in range(1001) %}\n---\n{apiVersion: v1, kind: Secret, metadata: {name: s{{ n }} }}{% endfor %}"


@pytest.mark.parametrize(
    ("manifests", "message"),
    [
        pytest.param(BOMB, "aliases expand past", id="alias bomb"),
        pytest.param(TOWER, "nested more than", id="nesting by aliases"),
        pytest.param("a: " + "[" * 100_000, "nested more than|nesting depth", id="nesting"),
        pytest.param("a: &a [*a]", "has no anchor", id="cycle"),
        pytest.param("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}", "nested too deeply", id="nesting in Jinja"),
        pytest.param(MANY, "more than 1000 objects", id="objects"),
        pytest.param(CONFIG + "data: {a: {{ 'x' * 13000000 }} }", "more than 12 MiB", id="size"),
    ],
)
def test_what_is_past_a_limit_is_refused(rendering, manifests, message):
    with pytest.raises(RenderFailed, match=message):
        rendering(manifests)


def test_a_large_folder_is_gzipped_the_same_way_each_time(rendering):
    text = CONFIG + f"data: {{a: {'x' * 300_000}}}"
    assert folder(a_yaml=text).manifests is None
    assert base64.b64decode(folder(a_yaml=text).manifests_gzip)[4:10] == b"\0\0\0\0\x02\xff"  # no time, no platform
    assert rendering(folder(a_yaml=text)).objects[0]["data"] == {"a": "x" * 300_000}
    with pytest.raises(InvalidTemplate, match="past the limit of 8 MiB"):
        folder(a_yaml="#" * (limits.TEMPLATE_BYTES + 1))


@pytest.mark.parametrize(
    ("packed", "message"),
    [
        (gzip.compress(b"#" * 9 * limits.MIB), "expands past"),
        (b"text", "not gzipped"),
        (gzip.compress(b"a")[:-9], "not gz"),
    ],
    ids=["bomb", "no gzip", "cut short"],
)
def test_a_bad_gzip_is_refused(rendering, packed, message):
    template = folder(a_yaml="").model_copy(
        update={"manifests": None, "manifests_gzip": base64.b64encode(packed).decode()}
    )
    with pytest.raises(RenderFailed, match=message):
        rendering(template)


OBJECT = {"kind": "A", "text": "one\ntwo 😀\n"}
YAML = "kind: A\ntext: |\n  one\n  two 😀\n"


@pytest.mark.parametrize(
    "text",
    [
        YAML.replace("\n", "\r\n"),
        "\ufeff" + YAML,
        f"# comment\n---\n---\n{YAML}---\n# nothing\n...\n",
        json.dumps(OBJECT, indent="\t"),
        json.dumps([OBJECT]),
        json.dumps({"kind": "List", "items": [OBJECT]}),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "f").write_bytes(text.encode())
    assert read_documents(tmp_path / "f") == [OBJECT]


def test_a_file_that_cannot_be_read_says_why(tmp_path):
    with pytest.raises(OutlastError, match="No such file"):
        read_documents(tmp_path / "f")
    (tmp_path / "f").write_text(YAML, encoding="utf-16")
    with pytest.raises(OutlastError, match="f:1: not UTF-8"):
        read_documents(tmp_path / "f")


def test_a_bad_escape_in_json_is_an_error_with_its_line(tmp_path):
    (tmp_path / "a.json").write_text('{\n"a": "\\ud8zz\\udczz"}')
    with pytest.raises(OutlastError, match=r"a\.json:2: invalid YAML"):
        read_documents(tmp_path / "a.json")
