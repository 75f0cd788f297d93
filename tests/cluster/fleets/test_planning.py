"""`outlast plan` says what the operator then does, and changes nothing."""

import json

import pytest

from testkit.charts import write_chart
from testkit.harness.looking import runs, secret_value
from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, app, secret

pytestmark = pytest.mark.usefixtures("operator")


def planned(cluster, *words, **how):
    said = cluster.outlast("plan", *words, "-o", "json", check=False, **how)
    assert said.returncode in (0, 1), said.stderr
    groups = json.loads(said.stdout)["groups"]
    return said, [(g["outcome"], "".join(o[-1] for o in g["operands"]), g["podsRestarted"]) for g in groups], groups


def test_a_plan_for_a_template_comes_true(cluster, publish, create_operand, create_namespace):
    first = publish(app("app:1", secret("password")), parameters=PARAMETERS)
    specs = {
        "a": {},
        "b": {"namespace": create_namespace()},
        "c": {"values": {"image": "own:1"}},
        "d": {"values": {"greeting": "Not A Label"}},
        "e": {"approvedVersions": ["1.0.0"]},
        "f": {"version": "1.0.0"},
    }
    operands = {name: create_operand(first, f"app-{name}", **{"version": "*", **spec}) for name, spec in specs.items()}
    for operand in operands.values():
        operand.wait()
    before = [operand.object("Deployment")["metadata"]["generation"] for operand in operands.values()]
    manifests = app("app:2", secret("password", "token")).replace(
        'name: "{{ operand.name }}"}\nstringData',
        'name: "{{ operand.name }}", labels: {greeting: "{{ values.greeting }}"}}\nstringData',
    )
    spec = {"package": first.package, "version": "1.1.0", "parameters": PARAMETERS, "manifests": manifests}
    file = {"apiVersion": "outlast.dev/v1alpha1", "kind": "OperandTemplate", "metadata": {"name": "next"}, "spec": spec}

    said, outcomes, groups = planned(cluster, "-", input=json.dumps(file))

    assert [(outcome, "".join(sorted(who)), pods) for outcome, who, pods in outcomes] == [
        ("change", "ab", 2),
        ("change", "c", 0),
        ("fail", "d", 0),
        ("approval", "e", 0),
    ]
    assert "Deployment NAME: main.image app:1 -> app:2" in groups[0]["changes"]
    assert said.returncode == 1 and "metadata.labels" in groups[2]["messages"][0]
    assert any("data.token unset -> " in line and len(line) < 60 for line in groups[0]["changes"]), groups
    assert secret_value(operands["a"], "password") not in said.stdout
    assert before == [operand.object("Deployment")["metadata"]["generation"] for operand in operands.values()]

    pods = operands["c"].pod_uids()
    first.release("1.1.0", manifests)
    eventually(lambda: all(runs(operands[name], "1.1.0") for name in "abc"))
    operands["d"].wait("Applied", False, "ApplyFailed", groups[2]["messages"][0])
    assert operands["c"].pod_uids() == pods


def test_a_plan_for_a_chart_names_its_hooks(cluster, namespace, package, create_operand, tmp_path):
    text = """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "{{ .Release.Name }}"}
        data: {size: "{{ .Values.size }}"}
        ---
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "{{ .Release.Name }}-hook", annotations: {helm.sh/hook: pre-upgrade}}
    """
    old = write_chart(tmp_path / "old", text, {"size": 1}, name=package)
    cluster.outlast("publish", old, "--allow-namespace", namespace)
    for operand in [create_operand(package, f"app-{name}", version="*") for name in "ab"]:
        operand.wait()
    said, outcomes, groups = planned(
        cluster, write_chart(tmp_path / "new", text, {"size": 2}, name=package, version="1.1.0")
    )
    assert (said.returncode, outcomes) == (0, [("change", "ab", 0)])
    assert groups[0]["changes"] == [
        "ConfigMap NAME: data.size 1 -> 2",
        "ConfigMap NAME-hook runs as a pre-upgrade hook",
    ]
