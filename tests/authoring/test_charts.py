"""`lint`, `test` and the comparison of parameters, on charts: open, and wrapped."""

import asyncio
import json
from pathlib import Path

import pytest

from outlast.api.errors import OutlastError
from outlast.authoring.chart_schema import parameters_of
from outlast.authoring.compatibility import changes
from outlast.authoring.folder import load_template
from outlast.cli.linting import lint
from outlast.cli.main import main

FILES = {
    "chart/Chart.yaml": "{apiVersion: v2, name: cache, version: 1.0.0}",
    "chart/values.yaml": "size: 2",
    "chart/templates/all.yaml": """\
apiVersion: v1
kind: Secret
metadata: {name: cache}
stringData:
  password: {{ randAlphaNum 24 | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.size }}
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: main
          image: cache:1
          imagePullPolicy: Always
""",
    "chart/templates/migrate.yaml": """\
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: post-install}
spec:
  backoffLimit: 1
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "cache:1", envFrom: [{secretRef: {name: cache}}]}]
""",
    "template.yaml": """\
package: cache
version: 1.0.0
chart: {path: ./chart}
parameters:
  properties:
    count: {type: integer, x-renamed-from: size}
""",
    "values.yaml.j2": "size: {{ values.count | default(2) }}\n",
    "examples/a.yaml": "{apiVersion: outlast.dev/v1alpha1, kind: Operand, metadata: {name: a}, "
    "spec: {package: cache, values: {count: 3}}}",
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path("app", name).parent.mkdir(parents=True, exist_ok=True)
        Path("app", name).write_text(text)


@pytest.mark.parametrize(
    ("path", "mistakes"),
    [
        (
            "app/chart",
            [
                ("chart/templates/all.yaml", "imagePullPolicy", "imagePulPolicy", 25, "did you mean imagePullPolicy?"),
                ("chart/templates/migrate.yaml", "backoffLimit", "backofLimit", 7, "did you mean backoffLimit?"),
                ("chart/templates/migrate.yaml", "post-install", "pre-install", 11, "so a first install waits"),
            ],
        ),
        (
            "app",
            [
                ("chart/templates/all.yaml", "apps/v1", "apps/v1beta2", 7, "use apps/v1"),
                ("values.yaml.j2", " | default(2)", "", 1, "(without values.count)"),
            ],
        ),
        ("app", [("chart/templates/all.yaml", ".Values.size", ".Values.no.size", 12, "nil pointer")]),
    ],
)
def test_lint_finds_mistakes_in_a_chart_at_their_lines(path, mistakes):
    files = dict(FILES)
    for file, right, wrong, _, _ in mistakes:
        files[file] = files[file].replace(right, wrong)
    write(files)
    found = asyncio.run(lint(Path(path), None))
    assert [finding[:3] for finding in found] == [(f"app/{m[0]}", m[3], "error") for m in mistakes], found
    assert all(mistake[4] in finding.message for mistake, finding in zip(mistakes, found, strict=True)), found


def test_a_wrapped_chart_takes_old_names_and_its_snapshot_hides_random_text(capsys):
    case = "{name: a, values: {size: 5}, warnings: is now called, snapshot: true, expect: [EXPECT]}"
    write(
        FILES | {"tests/a.yaml": case.replace("EXPECT", "{target: {kind: Deployment}, cel: object.spec.replicas == 5}")}
    )
    for flags in (["--update"], []):
        with pytest.raises(SystemExit) as exit:
            main(["test", "app", *flags])
        assert exit.value.code == 0, capsys.readouterr()
    assert "password: <generated>" in Path("app/tests/snapshots/a/a.snap").read_text()


def test_open_charts_are_compared_by_their_schemas_as_helm_reads_them():
    def parameters(**schema):
        write(FILES | {"chart/values.schema.json": json.dumps(schema)})
        return parameters_of(load_template("app/chart"))

    old = parameters(properties={"size": {}, "gone": {}})
    new = parameters(properties={"size": {"maximum": 3}, "host": {"default": "x"}}, required=["size", "host"])
    assert changes(old, new) == [
        (("size",), "was narrowed: maximum is 3"),
        (("host",), "is now required, and has no default"),
    ]


def parameters_with(schema, values="size: 1"):
    write(FILES | {"chart/values.schema.json": json.dumps(schema), "chart/values.yaml": values})
    return parameters_of(load_template("app/chart"))


def test_a_charts_values_may_give_a_key_twice_as_helm_allows():
    assert parameters_with({"required": ["size", "host"]}, "size: null\nsize: 1")["required"] == ["host"]


def test_a_charts_schema_is_compared_without_its_references_to_other_documents():
    schema = {"properties": {"size": {"$ref": "https://example.org/other.json"}}}
    assert parameters_with(schema, "size: {a: 1}")["properties"] == {"size": {}}


@pytest.mark.parametrize("schema", [{"properties": []}, {"allOf": 3}, {"properties": {"size": {"properties": None}}}])
def test_a_charts_schema_that_is_none_is_named(schema):
    with pytest.raises(OutlastError, match=r"values\.schema\.json is not a valid JSON Schema"):
        parameters_with(schema)
