"""Manifests that the lifecycle tests share."""

import textwrap


def workload(
    kind="Deployment", name="{{ operand.name }}", image="{{ values.image }}", annotations="{}", spec="", pod=""
):
    """`spec` and `pod` are further lines of the workload's spec and of the pod's."""
    replicas = "" if kind == "DaemonSet" else "replicas: {{ values.replicas }}"
    return f"""---
apiVersion: apps/v1
kind: {kind}
metadata: {{name: "{name}", annotations: {annotations}}}
spec:
  {replicas}
{textwrap.indent(spec, "  ")}
  selector: {{matchLabels: {{app: "{name}"}}}}
  template:
    metadata: {{labels: {{app: "{name}"}}}}
    spec:
{textwrap.indent(pod, "      ")}
      containers:
      - name: main
        image: "{image}"
        env: [{{name: GREETING, value: hello}}]
"""


def config(name="{{ operand.name }}", data="{greeting: hello}", annotations="{}"):
    return f"""---
apiVersion: v1
kind: ConfigMap
metadata: {{name: "{name}", annotations: {annotations}}}
data: {data}
"""


def job(name="migrate", image="{{ values.image }}", annotations="{}", spec=""):
    return f"""---
apiVersion: batch/v1
kind: Job
metadata: {{name: {name}, annotations: {annotations}}}
spec:
  backoffLimit: 0
{textwrap.indent(spec, "  ")}
  template:
    spec:
      restartPolicy: Never
      containers: [{{name: main, image: "{image}"}}]
"""


SERVICE = """---
apiVersion: v1
kind: Service
metadata: {name: "{{ operand.name }}"}
spec:
  selector: {app: "{{ operand.name }}"}
  ports: [{name: http, port: 80}]
"""

ROLE = """---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "{{ operand.name }}"}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "{{ operand.name }}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ operand.name }}"}
subjects: [{kind: ServiceAccount, name: "{{ operand.name }}"}]
"""

PASSWORD = """---
apiVersion: v1
kind: Secret
metadata: {name: "{{ operand.name }}"}
stringData: {password: "{{ secret('password', 24) }}"}
"""

CLAIM = """---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: "{{ operand.name }}"}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""

APP = workload() + SERVICE + ROLE + config()

PARAMETERS = {
    "type": "object",
    "properties": {
        "image": {"type": "string", "default": "example.org/app:1"},
        "replicas": {"type": "integer", "default": 2},
    },
}


def uid(obj):
    return obj["metadata"]["uid"]


def record_of(operand):
    return operand.cluster.get("Secret", f"record.{operand.namespace}.{operand.name}", "outlast-state")
