"""The sample application that tests install, in parts that are joined with `+`.

Publish it with `parameters=PARAMETERS`. Keyword arguments that take text are YAML, and may hold Jinja.
"""

import textwrap

NAME = "{{ operand.name }}"
PARAMETERS = {
    "type": "object",
    "properties": {
        "image": {"type": "string", "default": ""},
        "replicas": {"type": "integer", "default": 2},
        "greeting": {"type": "string", "default": "hello"},
        "extra": {"type": "string", "default": ""},
    },
}


def image_or(default):
    """The Operand's `values.image` if it has one, and otherwise the image of this version of the template."""
    return f"{{{{ values.image or '{default}' }}}}"


IMAGE = image_or("app:1")
# A line for `workload(container=...)`: the pods read the Secret and the ConfigMap, so a change to either rolls them.
READS_CONFIG = f'envFrom: [{{configMapRef: {{name: "{NAME}"}}}}, {{secretRef: {{name: "{NAME}"}}}}]'


def workload(
    kind="Deployment",
    name=NAME,
    image=IMAGE,
    replicas="{{ values.replicas }}",
    annotations="{}",
    spec="",
    pod="",
    container="",
):
    """`spec`, `pod` and `container` are further lines of the workload's spec, of the pod's and of its container."""
    count = "" if kind == "DaemonSet" else f"replicas: {replicas}"
    return f"""---
apiVersion: apps/v1
kind: {kind}
metadata: {{name: "{name}", annotations: {annotations}}}
spec:
  {count}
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
{textwrap.indent(container, "        ")}
"""


def config(name=NAME, data="{greeting: hello}", annotations="{}"):
    return f"""---
apiVersion: v1
kind: ConfigMap
metadata: {{name: "{name}", annotations: {annotations}}}
data: {data}
"""


def secret(*keys):
    """A Secret with a generated value under each key."""
    data = ", ".join(f"{key}: \"{{{{ secret('{key}', 24) }}}}\"" for key in keys)
    return f"""---
apiVersion: v1
kind: Secret
metadata: {{name: "{NAME}"}}
stringData: {{{data}}}
"""


def job(name="migrate", image=IMAGE, annotations="{}", spec="", pod=""):
    return f"""---
apiVersion: batch/v1
kind: Job
metadata: {{name: {name}, annotations: {annotations}}}
spec:
  backoffLimit: 0
{textwrap.indent(spec, "  ")}
  template:
    spec:
{textwrap.indent(pod, "      ")}
      restartPolicy: Never
      containers: [{{name: main, image: "{image}"}}]
"""


def app(image="app:1", more=""):
    """One version of the smallest application, a Deployment of one pod, followed by any `more` manifests."""
    return workload(image=image_or(image), replicas=1) + f"---\n{more}\n"


SERVICE = """---
apiVersion: v1
kind: Service
metadata: {name: "{{ operand.name }}"}
spec:
  selector: {app: "{{ operand.name }}"}
  ports: [{name: http, port: 80}]
"""

ACCOUNT = """---
apiVersion: v1
kind: ServiceAccount
metadata: {name: "{{ operand.name }}"}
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

CLAIM = """---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: "{{ operand.name }}"}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""

PASSWORD = secret("password")

APP = workload() + SERVICE + ROLE + config()

# It survives a drain, its pods read generated secrets and a value, and `values.extra` adds an object.
CONFIGURED_APP = (
    secret("password", "token")
    + config(data='{greeting: "{{ values.greeting }}"}')
    + "{% if values.extra %}\n"
    + config(f"{NAME}-extra", '{note: "{{ values.extra }}"}')
    + "{% endif %}\n"
    + workload(container=f"readinessProbe: {{tcpSocket: {{port: 8080}}}}\n{READS_CONFIG}")
    + SERVICE
)
