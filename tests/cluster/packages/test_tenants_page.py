"""docs/tenants.md works as printed, for a user with only `edit`. A stand-in runs the pods."""

import base64
import sys
from pathlib import Path

import yaml

from e2e.manual import follow
from testkit.clusters.tools import tool
from testkit.harness.handles import Operand, Template
from testkit.harness.packages import ask, listed
from testkit.harness.waiting import eventually
from testkit.sample import workload

DATABASE = {
    "description": "A database with a generated password.",
    "parameters": {
        "properties": {
            "connections": {"type": "integer", "default": 100, "description": "How many clients it serves at once."}
        }
    },
    "outputs": {
        "host": {"value": "{{ operand.name }}.{{ operand.namespace }}.svc", "description": "Where it listens."},
        "password": {"value": "{{ secret('db') }}", "sensitive": True, "description": "The password of its one user."},
    },
}
SECRET = """---
apiVersion: v1
kind: Secret
metadata: {name: "{{ operand.name }}"}
stringData: {password: "{{ secret('db') }}"}
"""


def test_a_tenant_follows_the_page(cluster, operator, namespace, tmp_path, request):
    template = Template.publish(
        cluster, "database", "1.0.0", workload(image="database:1", replicas=1) + SECRET, DATABASE
    )
    request.addfinalizer(template.delete)
    cluster.kubectl("create", "serviceaccount", "tenant", "-n", namespace)
    cluster.kubectl(
        "create", "rolebinding", "edit", "--clusterrole=edit", f"--serviceaccount={namespace}:tenant", "-n", namespace
    )
    kubeconfig = cluster.kubeconfig_for("tenant", namespace)
    config = yaml.safe_load(kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    kubeconfig.write_text(yaml.safe_dump(config))
    eventually(lambda: listed(cluster, "database") and ask(cluster, namespace, {"package": "web-service"}))
    eventually(lambda: cluster.kubectl("auth", "can-i", "create", "operands", "--kubeconfig", kubeconfig))

    programs = [Path(sys.executable).parent, tool("kubectl").parent]
    printed = "".join(output for _, output in follow("tenants.md", cluster, tmp_path, programs, kubeconfig))

    password = Operand(cluster, "database", namespace).object("Secret")["data"]["password"]
    assert Operand(cluster, "shop", namespace).object("Secret")["data"]["DATABASE_PASSWORD"] == password
    assert base64.b64decode(password).decode() not in printed
