"""An application with something of everything that a fault could leak, lose or do twice."""

from testkit.harness.handles import Operand, Template

_ALWAYS = """
apiVersion: v1
kind: Secret
metadata: {name: app}
stringData: {password: "{{ secret('password', 24) }}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data: {release: "{{ template.version }}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "only-in-{{ template.version }}"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: app}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "{{ operand.namespace }}"}
rules: []
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec: {selector: {app: app}, ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: 1
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      serviceAccountName: app
      containers: [{name: main, image: IMAGE, envFrom: [{secretRef: {name: app}}, {configMapRef: {name: app}}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  template:
    spec: {serviceAccountName: app, restartPolicy: Never, containers: [{name: main, image: MIGRATION}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: farewell, annotations: {outlast.dev/hook: teardown}}
spec:
  template:
    spec: {serviceAccountName: app, restartPolicy: Never, containers: [{name: main, image: farewell}]}
"""
FIRST, SECOND, BROKEN = "1.0.0", "2.0.0", "3.0.0"


def publish_app(publish, more: str = "") -> Template:
    """FIRST, SECOND with a new image and migration, and BROKEN, whose pods crash."""

    def manifests(image: str, migration: str) -> str:
        return _ALWAYS.replace("IMAGE", image).replace("MIGRATION", migration) + more

    first = publish(manifests("app-1", "migrate-1"), FIRST, clusterScoped=True, allowedNamespaces=["*"])
    first.release(SECOND, manifests("app-2", "migrate-2"))
    first.release(BROKEN, manifests("app-crash", "migrate-2"))
    return first


def install(cluster, package: str, namespace: str, **spec) -> Operand:
    return Operand.create(
        cluster, {"name": "app", "namespace": namespace}, {"package": package, "version": FIRST, **spec}
    )
