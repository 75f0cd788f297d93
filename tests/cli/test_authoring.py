"""`init`, `lint` and `render`, which need no cluster."""

import json
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from outlast.authoring.folder import load_template, shipped_folder
from outlast.manifests.files import parse_documents
from testkit.registries.front import Answer, Front

FOREIGN = "{{ $labels.job }} {% endraw %} {%- if {# {{{ }}}"
CHART = f"""
# Source: shop/templates/all.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {{name: shop-web, namespace: prod}}
spec:
  replicas: 3
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata:
      labels: {{app: web}}
      annotations: {{vault: "{FOREIGN}\\n  {FOREIGN}\\n", version: "1.10"}}
    spec:
      serviceAccountName: web
      containers: [{{name: main, image: "web:1", args: ["no", "{{{{x}}}}"]}}, {{name: side-car, image: "proxy:2"}}]
---
apiVersion: batch/v1
kind: Job
metadata: {{name: cleanup, namespace: prod, annotations: {{helm.sh/hook: pre-delete}}}}
spec: {{template: {{spec: {{containers: [{{name: main, image: "web:1"}}]}}}}}}
---
apiVersion: v1
kind: List
items:
- {{apiVersion: v1, kind: ConfigMap, metadata: {{name: alerts, namespace: prod}}, data: {{rule: "{FOREIGN}"}}}}
- {{apiVersion: v1, kind: Pod, metadata: {{name: test, annotations: {{helm.sh/hook: test}}}}, spec: {{containers: []}}}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {{name: web, namespace: prod}}
  roleRef: {{kind: ClusterRole, name: view}}
  subjects: [{{kind: ServiceAccount, name: web, namespace: prod}}]
"""
CLUSTER_WIDE = "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: 'shop:view'}}\n"
UNHARDENED = {"spread": False, "disruptionBudget": False, "preStopSleep": 0}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outlast(*args, input="", code=0):
    done = subprocess.run([sys.executable, "-m", "outlast", *args], input=input, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    assert done.returncode == code, done.stdout + done.stderr
    return done


def operand(package="shop", namespace="prod", **spec):
    metadata = {"name": "shop", "namespace": namespace}
    body = {"apiVersion": "outlast.dev/v1alpha1", "kind": "Operand", "metadata": metadata}
    return json.dumps(body | {"spec": {"package": package, **spec}})


def by_kind(text):
    return {obj["kind"]: obj for obj in parse_documents(text, "output")}


def write(**files):
    for name, text in files.items():
        path = Path("app", name.replace("__", "/").replace("_", "."))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).removeprefix("\n"))


def test_a_new_template_lints_and_renders():
    outlast("init", "My Shop")
    assert outlast("lint", "My Shop", "--strict").stdout == ""
    assert "2 passed, 0 failed" in outlast("test", "My Shop").stderr
    assert "Deployment" in by_kind(outlast("render", "My Shop/examples/operand.yaml", "-t", "My Shop").stdout)
    assert "not an empty folder" in outlast("init", "My Shop", code=2).stderr


def test_imported_manifests_render_the_same_objects():
    assert "Pod test is left out" in outlast("init", "shop", "--from", "-", input=CHART).stderr
    assert not load_template("shop").privileged
    given = by_kind(CHART)
    found = by_kind(outlast("render", "-", "-t", "shop", input=operand(availability=UNHARDENED)).stdout)
    for kind, field in (("Deployment", "spec"), ("ConfigMap", "data"), ("RoleBinding", "subjects")):
        assert found[kind][field] == given[kind][field]
    assert found["Job"]["metadata"]["annotations"]["outlast.dev/hook"] == "teardown"
    assert "Pod" not in found

    values = {"shopWeb": {"replicas": 5, "images": {"sideCar": "proxy:3"}}}
    moved = by_kind(outlast("render", "-", "-t", "shop", input=operand(namespace="dev", values=values)).stdout)
    spec = moved["Deployment"]["spec"]
    assert (spec["replicas"], [c["image"] for c in spec["template"]["spec"]["containers"]]) == (5, ["web:1", "proxy:3"])
    assert moved["RoleBinding"]["subjects"][0]["namespace"] == moved["Deployment"]["metadata"]["namespace"] == "dev"


def test_imported_manifests_declare_the_privileges_that_they_need():
    assert "--allow-namespace prod" in outlast("init", "shop", "--from", "-", input=CHART + CLUSTER_WIDE).stderr
    template = load_template("shop")
    assert (template.cluster_scoped, template.target_namespaces) == (True, ["prod"])
    outlast("lint", "shop")


@pytest.mark.parametrize(("text", "message"), [("# nothing", "no Kubernetes objects"), ("\n\nkind: A", "input:3: api")])
def test_bad_manifests_leave_no_folder(text, message):
    assert message in outlast("init", "shop", "--from", "-", input=text, code=2).stderr
    assert not Path("shop").exists()


def config_map(name, **data):
    return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ("--from app/a.yaml --from app/b.json --from -", "a b piped"),
        ("--from app/a.yaml,app/deep/c.yml", "a c"),
        ("--from app --from app/a.yaml", "a b"),
        ("--from app -R", "a b c"),
        ("--from app/*/*.yml --from URL", "c served"),
    ],
)
def test_init_takes_what_kubectl_takes(arguments, names):
    write(a_yaml=config_map("a"), b_json=config_map("b"), deep__c_yml=config_map("c"), README_md="not: [yaml")
    with Front() as web:
        web.intercept = lambda asked: Answer(200, config_map("served").encode())
        words = arguments.replace("URL", f"http://{web.host}/app.yaml").split()
        outlast("init", "shop", *words, input=config_map("piped"))

    written = "".join(path.read_text() for path in Path("shop").glob("configmap*"))
    assert sorted(re.findall(r"^  name: (\w+)$", written, re.M)) == names.split()


def test_init_names_both_files_that_disagree_about_an_object():
    write(a_yaml=config_map("a", key="1"), b_yaml=config_map("a", key="2"))
    said = outlast("init", "shop", "--from", "app", code=2).stderr
    assert "app/a.yaml:1" in said and "app/b.yaml:1" in said
    assert "add -R" in outlast("init", "shop", "--from", ".", code=2).stderr


def test_render_reads_values_from_the_labelled_secrets_in_the_file():
    source = {"kind": "Secret", "name": "db", "key": "k", "path": "secretEnv.PASSWORD"}
    text = operand("web-service", values={"image": "i"}, valuesFrom=[source])
    secret = (
        "\n---\n{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: prod, LABELS}, stringData: {k: hunter2}}"
    )
    labelled = secret.replace("LABELS", "labels: {outlast.dev/watch: 'true'}")
    found = json.loads(outlast("render", "-", "-t", "web-service", "-o", "json", input=text + labelled).stdout)
    assert [obj["data"] for obj in found["items"] if obj["kind"] == "Secret"] == [{"PASSWORD": "aHVudGVyMg=="}]
    for rest, message in ((secret.replace("LABELS", ""), "needs the label"), ("", "is not in the Operand's file")):
        assert message in outlast("render", "-", "-t", "web-service", input=text + rest, code=2).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (operand("web-service", values={"imag": "i"}), "did you mean image?"),
        (operand("web-service", version=1.10), "spec.version"),
        (operand("web-service", values_from=[]), "spec.values_from"),
        (operand("other"), "of the package other"),
        ("kind: Deployment", "holds no Operand"),
    ],
)
def test_render_names_what_is_wrong(text, message):
    assert message in outlast("render", "-", "-t", "web-service", input=text, code=2).stderr


def test_render_is_bounded():
    write(template_yaml="{package: shop, version: 1.0.0}", a_j2="{{ 'x' * 2**30 }}")
    assert "a.j2:1: stopped at the limit" in outlast("render", "-", "-t", "app", input=operand(), code=2).stderr


@pytest.mark.parametrize("name", sorted(folder.name for folder in shipped_folder().iterdir()))
def test_the_shipped_templates_are_clean(name):
    outlast("lint", name, "--strict")


def findings(*args, code=1):
    found = json.loads(outlast("lint", *args, "-o", "json", code=code).stdout)
    return {f"{f['file']}:{f['line']}: {f['level']}": f["message"] for f in found}


def test_lint_reports_every_broken_part_at_its_line():
    write(
        template_yaml="""
        package: shop
        version: 1.0.0
        parameters:
          properties:
            fine: {enum: [a, [b]]}
            size:
              type: int
        conditionRules:
        - {condition: Fine, target: {kind: Job}, celExpressions: ["true"]}
        - condition: Done
          target: {kind: Job}
          celExpressions:
          - "true"
          - "1 +"
        """,
        a_yaml_j2="\n\n{% if %}",
        b_yaml="a: 1\n\na: 2",
    )
    places = ["a.yaml.j2:2", "b.yaml:3", "template.yaml:7", "template.yaml:14"]
    assert list(findings("app")) == [f"app/{place}: error" for place in places]


def test_lint_places_a_bad_field_a_bad_example_and_a_line_of_inline_manifests():
    write(template_yaml="package: shop\nversion: 1.10\nrolback: true", a_yaml="")
    assert list(findings("app")) == ["app/template.yaml:2: error", "app/template.yaml:3: error"]
    example = "apiVersion: outlast.dev/v1alpha1\nkind: Operand\nmetadata: {name: a}\n"
    example += "spec:\n  package: shop\n  values:\n    a: 1"
    write(template_yaml="package: shop\nversion: 1.0.0", examples__a_yaml=example)
    assert list(findings("app")) == ["app/examples/a.yaml:7: error"]
    Path("t.yaml").write_text(
        "kind: OperandTemplate\nspec:\n  package: a\n  version: 1.0.0\n  manifests: |\n    #\n    {{ x }}"
    )
    assert findings("t.yaml") == {"t.yaml:7: error": "x is never defined"}


def test_lint_warns_of_values_in_rbac_and_of_drains():
    write(
        template_yaml="""
        package: shop
        version: 1.0.0
        parameters: {properties: {verbs: {default: []}, wide: {default: false}}}
        """,
        a_yaml_j2="""
        {% set wanted = values.verbs %}
        apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {name: {{ operand.name }} }
        rules:
        - verbs: {{ ["get", "list"] if values.wide else ["get"] }}
        - verbs: {{ wanted }}
        ---
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec: {selector: {}, template: {metadata: {labels: {a: b}}, spec: {containers: [{readinessProbe: {}}]}}}
        ---
        {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {a: b}}}
        """,
    )
    found = findings("app", code=0)
    assert list(found) == ["app/a.yaml.j2:7: warning", "app/a.yaml.j2:9: warning"]
    assert "RBAC" in found["app/a.yaml.j2:7: warning"]
    assert "one replica" in found["app/a.yaml.j2:9: warning"]
    findings("app", "--strict", code=1)
    write(
        b_yaml="""
        {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, spec: {minAvailable: 50%, selector: {}}}
        """,
        c_j2="{% if values.wide %}\n{{ values.verb }}{% endif %}",
    )
    found = findings("app")
    assert "lets none" in found["app/b.yaml:1: error"]
    assert "did you mean verbs?" in found["app/c.j2:2: error"]
