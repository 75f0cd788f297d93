"""The application that the tests of the commands manage."""

import base64
import json

APP = """
apiVersion: v1
kind: Secret
metadata: {name: "{{ operand.name }}"}
stringData: {password: "{{ secret('password', 24) }}", token: "{{ secret('token', 24) }}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ operand.name }}"}
data: {greeting: "{{ values.greeting }}"}
{% if values.extra %}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ operand.name }}-extra"}
data: {note: "{{ values.extra }}"}
{% endif %}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ operand.name }}"}
spec:
  replicas: {{ values.replicas }}
  selector: {matchLabels: {app: "{{ operand.name }}"}}
  template:
    metadata: {labels: {app: "{{ operand.name }}"}}
    spec:
      containers:
      - name: main
        image: "{{ values.image }}"
        readinessProbe: {tcpSocket: {port: 8080}}
        envFrom: [{configMapRef: {name: "{{ operand.name }}"}}, {secretRef: {name: "{{ operand.name }}"}}]
---
apiVersion: v1
kind: Service
metadata: {name: "{{ operand.name }}"}
spec: {selector: {app: "{{ operand.name }}"}, ports: [{port: 80}]}
"""
PARAMETERS = {
    "type": "object",
    "properties": {
        "image": {"type": "string", "default": "web:1"},
        "replicas": {"type": "integer", "default": 2},
        "greeting": {"type": "string", "default": "hello"},
        "extra": {"type": "string", "default": ""},
    },
}


def operand_file(package, namespace, name="hello", **spec):
    metadata = {"name": name, "namespace": namespace}
    body = {"apiVersion": "outlast.dev/v1alpha1", "kind": "Operand", "metadata": metadata}
    return json.dumps({**body, "spec": {"package": package, **spec}})


def secret_value(operand, key):
    return base64.b64decode(operand.object("Secret")["data"][key]).decode()


def record_of(cluster, operand):
    return cluster.get("Secret", f"record.{operand.namespace}.{operand.name}", "outlast-state")


def tenant(cluster, namespace, role):
    """The flag that makes a command run as someone who has one of Kubernetes' own roles in one namespace."""
    cluster.kubectl("create", "serviceaccount", role, "-n", namespace)
    cluster.kubectl(
        "create", "rolebinding", role, "-n", namespace, f"--clusterrole={role}", f"--serviceaccount={namespace}:{role}"
    )
    return f"--kubeconfig={cluster.kubeconfig_for(role, namespace)}"
