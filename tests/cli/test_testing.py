"""`outlast test`, offline."""

from pathlib import Path
from textwrap import dedent
from xml.etree import ElementTree

import pytest

from outlast.authoring.folder import load_template, shipped_folder
from outlast.cli.main import main

SPEC = """
package: shop
version: 1.0.0
parameters:
  properties:
    count: {type: integer, default: 2, x-renamed-from: replicas}
"""
MANIFESTS = """
{% set tls = certificate("serving", ["shop.svc"]) %}
apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData: {url: "db://shop:{{ secret('db') }}@db", hash: {{ secret("db") | sha256 }}, tls.crt: {{ tls.cert }} }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop, annotations: {new: "{{ cluster.version is atleast '1.33' and 'a.org/v1' in cluster.apis }}"}}
spec:
  replicas: {{ values.count }}
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, image: "web:1", envFrom: [{secretRef: {name: shop}}]}]}
"""
CASES = Path("shop/tests/cases.yaml")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    CASES.parent.mkdir(parents=True)
    Path("shop/template.yaml").write_text(SPEC)
    Path("shop/app.yaml.j2").write_text(MANIFESTS)

    def run(cases, *flags, path="shop"):
        CASES.write_text(dedent(cases).lstrip())
        with pytest.raises(SystemExit) as exit:
            main(["test", path, *flags])
        return exit.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("name", sorted(folder.name for folder in shipped_folder().iterdir()))
def test_each_shipped_template_passes_its_own_tests(run, name):
    code, said = run("", path=name)
    assert (code, "warning" in said) == (0, False), said


def test_each_kind_of_check_can_pass_and_fail_and_junit_says_which(run):
    failing = {
        'expect: [{target: {kind: Deployment}, cel: "object.spec.replicas == 3"}]': "is false; the left side is 2",
        "expect: [{target: {kind: Job}, cel: 'true'}]": "no object is a Job",
        "expect: objects[0].nothing == 1": "nothing",
        "expect: size(objects)": "expected true or false",
        "expect: 1 +": "Syntax error",
        "expect: objects[0].stringData.url == 'x'": 'the left side is "db://shop:<hidden>@db"',
        "refusal: count": "it renders, but a refusal",
        "refusal: other\nvalues: {count: many}": "refused, but not with 'other'",
        "expect: 'true'\nvalues: {count: many}": "refused: values.count: expected an integer",
        "refusal: nowhere\noperand: nowhere.yaml": "cannot read",
        "warnings: []\nvalues: {replicas: 3}": "unexpected warning: values.replicas is now called",
        "warnings: deprecated": "no warning has 'deprecated'",
        "snapshot: true": "--update writes it",
    }
    passing = [
        "refusal: expected an integer\nvalues: {count: many}",
        "warnings: now called\nvalues: {replicas: 3}\nexpect: objects.exists(o, o.?spec.?replicas.orValue(0) == 3)",
        "kubeVersion: '1.33'\napis: a.org/v1\n"
        "expect: objects.exists(o, o.metadata.annotations[?'new'].orValue('') == 'true')",
    ]
    cases = "\n---\n".join(f'name: "<{index}>\\e"\n{case}' for index, case in enumerate([*failing, *passing]))
    code, said = run(cases, "--junit", "out/report.xml")
    assert (code, f"3 passed, {len(failing)} failed" in said) == (1, True), said
    report = ElementTree.parse("out/report.xml").getroot()
    failures = [case.findtext("failure") for case in report.iter("testcase")]
    assert (report.get("failures"), failures[len(failing) :]) == (str(len(failing)), [None] * 3)
    for expected, failure in zip(failing.values(), failures, strict=False):
        assert expected in failure


def test_a_snapshot_holds_no_generated_value_and_fails_only_on_a_change(run):
    case, snapshot = "{name: As it comes, snapshot: true}", Path("shop/tests/snapshots/cases/as-it-comes.snap")
    published = load_template("shop")
    assert run(case, "--update")[0] == 0
    assert load_template("shop") == published
    for text in ("url: db://shop:<secret:db>@db", "hash: <generated>", "tls.crt: <crt:serving>"):
        assert text in snapshot.read_text()

    snapshot.write_bytes(b"\xef\xbb\xbf# checked\n" + snapshot.read_bytes().replace(b"\n", b"\r\n"))
    Path("shop/template.yaml").write_text(SPEC.replace("1.0.0", "1.1.0"))
    assert run(case)[0] == 0
    Path("shop/template.yaml").write_text(SPEC.replace("default: 2", "default: 3"))
    code, said = run(case)
    assert (code, "-  replicas: 2\n     +  replicas: 3" in said) == (1, True), said

    assert "deleted" in run(case.replace("comes", "is"), "--update")[1]
    assert [file.name for file in snapshot.parent.iterdir()] == ["as-it-is.snap"]


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ("# none yet", "there is no case in shop/tests"),
        ("{name: a, snapshot: true}\n---\n{name: b, expcet: []}", "cases.yaml:3: expcet: unknown field; did you mean"),
        ("{name: a}", "checks nothing"),
        ("{name: a, refusal: ''}", "refusal.0"),
        ("{name: a, refusal: x, snapshot: true}", "renders nothing"),
        ("[{name: a b, snapshot: true}, {name: A-b, snapshot: true}]", "too like that of the case"),
        ("{name: a, snapshot: true, operand: {values: {}}}", "operand.values: unknown field"),
        ("name: a\nexpect:\n- true ? a : b", "put it in quotes"),
        ("name: a\n  b: c", "cases.yaml:2"),
        ("{apiVersion: outlast.dev/v1alpha1, kind: Operand}", "is published as manifests"),
    ],
)
def test_a_case_that_makes_no_sense_is_refused(run, cases, message):
    code, said = run(cases)
    assert (code, message in said) == (2, True), said
