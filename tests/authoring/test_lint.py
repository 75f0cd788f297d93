"""Each mistake that `lint` finds, made once in a template that is clean without it."""

import asyncio
from pathlib import Path

import pytest

from outlast.api import labels
from outlast.authoring.lint.annotations import check_annotations
from outlast.authoring.lint.jinja import review
from outlast.cli.linting import lint
from outlast.rendering.bundle import File

CLEAN = {
    "template.yaml": """\
package: shop
version: 1.0.0
parameters:
  required: [image]
  properties:
    image: {type: string}
    replicas: {type: integer, minimum: 2, default: 2}
    mode: {enum: [plain, fancy], default: plain}
    debug: {type: boolean, default: false}
    token: {type: string}
    ingress:
      required: [host]
      properties:
        host: {type: string}
        class: {type: string}
""",
    "examples/shop.yaml": """\
apiVersion: outlast.dev/v1alpha1
kind: Operand
metadata: {name: shop}
spec:
  package: shop
  values: {image: "web:1", ingress: {host: a.example.org, class: public}}
  valuesFrom: [{kind: Secret, name: token, key: token, path: token}]
---
{apiVersion: v1, kind: Secret, metadata: {name: token, labels: {outlast.dev/watch: "true"}}, stringData: {token: t}}
""",
    "0.yaml.j2": """\
{% macro limited() %}
resources: {limits: {cpu: 1}}
{% endmacro %}
""",
    "app.yaml.j2": """\
apiVersion: v1
kind: Secret
metadata:
  name: {{ operand.name }}
  annotations: {outlast.dev/phase: "-1"}
stringData:
  password: {{ secret("db") }}
  token: {{ values.token | default("") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    outlast.dev/phase: "-1"
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: {{ values.image }}
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ operand.name }}, key: password}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: {{ values.replicas }}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: main
          image: {{ values.image }}
          imagePullPolicy: Always
          {{ limited() | indent(10) }}
          {% if values.debug %}
          stdin: true
          {% endif %}
          {% if values.mode == "fancy" %}
          workingDir: /fancy
          {% endif %}
          ports:
            - containerPort: 80
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
{% if values.ingress is defined %}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  ingressClassName: {{ values.ingress.class | default("public") }}
  rules: [{host: {{ values.ingress.host }} }]
{% endif %}
""",
}
APP, SPEC = "app.yaml.j2", "template.yaml"


@pytest.fixture
def findings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files):
        for name, text in files.items():
            Path("shop", name).parent.mkdir(parents=True, exist_ok=True)
            Path("shop", name).write_bytes(text.encode())
        return asyncio.run(lint(Path("shop"), None))

    return run


def test_the_template_is_clean(findings):
    assert findings(CLEAN) == []


@pytest.mark.parametrize(
    ("file", "right", "wrong", "level", "message"),
    [
        (APP, "    outlast.dev/phase", "    outlast.dev/phaze", "error", "did you mean outlast.dev/phase?"),
        (APP, "    outlast.dev/phase", "    outlast.io/phase", "error", "did you mean outlast.dev/phase?"),
        (APP, "    outlast.dev/phase", "    outlast.dev/colour", "warning", "outlast does not know it"),
        (APP, " labels: {app: web", " labels: {outlast.dev/keep: 'true', app: web", "warning", "no effect here"),
        (SPEC, "token: {type", "token: {requierd: [], type", "error", "did you mean required?"),
        (SPEC, "minimum: 2", "minLength: 2", "warning", "it is for the type string"),
        (SPEC, "class: {type: string", "class: {format: hostname, type: string", "note", "not enforced"),
        (SPEC, "class: {type: string", "class: {x-renamed-form: c, type: string", "error", "x-renamed-from?"),
        (SPEC, "class: {type: string", "class: {x-renamed-from: host, type: string", "error", "still a parameter"),
        (APP, "imagePullPolicy:", "imagePulPolicy:", "error", "unknown field; did you mean imagePullPolicy?"),
        (APP, "Policy: Always", "Policy: always", "error", "expected one of Always"),
        (APP, "containerPort: 80", "containerPort: '80'", "error", "expected an integer"),
        (APP, "      volumes:", "      tty: true\n      volumes:", "error", "it belongs under containers"),
        ("0.yaml.j2", "{limits:", "{limit:", "error", "did you mean limits?"),
        ("0.yaml.j2", "cpu: 1", "memory: 1GB", "error", "expected a quantity"),
        (APP, "stdin:", "stdinn:", "error", "did you mean stdin? (with"),
        (APP, "workingDir:", "workDir:", "error", "(with values.mode: fancy)"),
        (APP, "networking.k8s.io/v1", "extensions/v1beta1", "error", "use networking.k8s.io/v1"),
        (APP, "batch/v1", "batch/v2", "error", "use batch/v1"),
        (APP, "kind: Ingress", "kind: Ingres", "error", "did you mean Ingress?"),
        (APP, "values.ingress is defined", "values.ingress", "error", "(without values.ingress)"),
        (APP, '.class | default("public")', ".class", "error", "(without values.ingress.class)"),
        (APP, 'token | default("")', "token", "error", "(without values.token)"),
        (APP, "key: password", "key: pasword", "warning", "did you mean password?"),
        (APP, "{name: scratch, mountPath", "{name: scrach, mountPath", "error", "the pod has no volume scrach"),
    ],
)
def test_a_mistake_is_found_at_its_line(findings, file, right, wrong, level, message):
    line = CLEAN[file].partition(right)[0].count("\n") + 1
    (found,) = findings(CLEAN | {file: CLEAN[file].replace(right, wrong)})
    assert found[:3] == (f"shop/{file}", line, level), found
    assert message in found.message


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_job_that_needs_a_secret_of_a_later_phase_is_found(findings, line_end):
    files = CLEAN | {APP: CLEAN[APP].replace('{outlast.dev/phase: "-1"}', "{}")}
    (found,) = findings({name: text.replace("\n", line_end) for name, text in files.items()})
    assert found[:3] == ("shop/app.yaml.j2", 26, "error")
    assert "needs Secret shop of phase 0, so a first install waits for ever" in found.message


def test_a_value_that_lint_made_up_is_no_mistake(findings):
    spec = "{package: shop, version: 1.0.0, parameters: {required: [type], properties: {type: {type: string}}}}"
    service = "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {type: {{ values.type }} }}"
    assert findings({SPEC: spec, APP: service}) == []


def test_a_custom_resource_is_checked_against_the_templates_own_crd(findings):
    manifests = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.org}
spec:
  group: example.org
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, schema: {openAPIV3Schema: {properties: {spec: {properties: {size: {type: integer}}}}}}}
---
{apiVersion: example.org/v1, kind: Widget, metadata: {name: a}, spec: {sise: 1}}
---
{apiVersion: other.example.org/v1, kind: Gadget, metadata: {name: a}, spec: {sise: 1}}
"""
    (found,) = findings({SPEC: "{package: shop, version: 1.0.0, clusterScoped: true}", "a.yaml": manifests})
    assert (found.line, found.message) == (11, "Widget a: spec.sise: unknown field; did you mean size?")


def test_every_name_that_outlast_defines_is_known():
    names = [name for name in vars(labels).values() if isinstance(name, str) and name.startswith("outlast.dev/")]
    metadata = {"name": "a", "annotations": dict.fromkeys([*names, "outlast.dev/other"], "1")}
    remarks = check_annotations({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata})
    assert [remark.path[-1] for remark in remarks if "not know" in remark.problem] == ["outlast.dev/other"]


def test_any_name_may_be_read_where_unevaluated_properties_are_allowed():
    files = [File("a.yaml.j2", "a: {{ values.other }}", jinja=True)]
    assert review(files, {"properties": {}}) and not review(files, {"properties": {}, "unevaluatedProperties": True})
