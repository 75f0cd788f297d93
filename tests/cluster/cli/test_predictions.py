"""What `render` and `diff` say beforehand is what the operator then does."""

import json

import pytest
import yaml

from testkit.harness.handles import Operand
from testkit.sample import CONFIGURED_APP, PARAMETERS, ROLE, config, workload
from tests.cluster.cli.subjects import operand_file, tenant

pytestmark = pytest.mark.usefixtures("operator")
KINDS = (
    "Deployment",
    "StatefulSet",
    "Service",
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "PodDisruptionBudget",
    "Role",
    "RoleBinding",
)


@pytest.mark.parametrize("how", ["create", "apply --server-side"])
def test_a_null_value_means_the_same_to_render_diff_and_the_operator(cluster, namespace, package, tmp_path, how):
    properties = {"user": {"type": ["integer", "null"], "default": 7}, "labels": {"type": "object"}}
    template = {"package": package, "version": "1.0.0", "parameters": {"properties": properties}}
    (tmp_path / "template.yaml").write_text(json.dumps(template))
    (tmp_path / "app.yaml.j2").write_text(config(data='{values: "{{ values | tojson }}"}'))
    values = {"user": None, "labels": {"a": None}}
    file = operand_file(package, namespace, values=values, timeout=None)
    cluster.outlast("publish", tmp_path)
    cluster.kubectl(*how.split(), "-f", "-", input=file)
    (hello := Operand(cluster, "hello", namespace)).wait()
    rendered = yaml.safe_load(cluster.outlast("render", "-", "-t", tmp_path, input=file).stdout)
    assert json.loads(rendered["data"]["values"]) == json.loads(hello.object("ConfigMap")["data"]["values"]) == values
    same = cluster.outlast("diff", "-", input=file, check=False)
    assert (same.returncode, "`kubectl apply` drops unless" in same.stderr) == (0, True)


def test_diff_names_the_role_that_a_tenant_lacks(cluster, namespace, publish):
    file = operand_file(publish(config()).package, namespace)
    refused = cluster.outlast("diff", "-", tenant(cluster, namespace, "edit"), input=file, check=False)
    assert (refused.returncode, "ClusterRole outlast-catalog-view" in refused.stderr) == (4, True), refused.stderr


@pytest.mark.parametrize("greeting", ["hello", "changed"])
def test_diff_of_an_ejected_operand_says_exactly_what_adopting_it_does(
    cluster, namespace, publish, create_operand, greeting
):
    def live():
        found = [obj for kind in KINDS for obj in cluster.list(kind, namespace)]
        return {f"{obj['kind']} {namespace}/{obj['metadata']['name']}": obj for obj in found}

    template = publish(CONFIGURED_APP + ROLE + workload("StatefulSet", "db", replicas=1), parameters=PARAMETERS)
    create_operand(template, values={"replicas": 1}).wait()
    cluster.outlast("eject", "hello", "-n", namespace, "--yes")
    before = live()

    file = operand_file(template.package, namespace, adopt=True, values={"replicas": 1, "greeting": greeting})
    said = cluster.outlast("diff", "-", "-o", "json", input=file, check=False)
    assert said.returncode == 1, said.stderr
    changes = json.loads(said.stdout)["items"][0]["changes"][1:]
    cluster.kubectl("apply", "-f", "-", input=file)
    Operand(cluster, "hello", namespace).wait()

    done = {
        name: (
            "adopt" if name in before else "create",
            name in before and obj.get("spec", {}).get("template") != before[name].get("spec", {}).get("template"),
        )
        for name, obj in live().items()
        if "outlast.dev/operand" in obj["metadata"].get("labels", {})
    }
    assert {change["object"]: (change["action"], change["restarts"]) for change in changes} == done
    restarted = [name.split()[0] for name, (_, restarts) in done.items() if restarts]
    assert restarted == ([] if greeting == "hello" else ["Deployment"])
