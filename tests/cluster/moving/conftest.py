"""A release that the real helm installs, with one of each thing that real charts have in the way of an adoption."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from testkit.charts import write_chart
from testkit.clusters.client import write_kubeconfig
from testkit.clusters.cluster import Cluster
from testkit.clusters.tools import tool
from testkit.harness.handles import Operand
from testkit.harness.proxy import Proxy, Refuse
from testkit.harness.waiting import eventually

APP = """
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: {{ .Release.Name }}
      labels: {app.kubernetes.io/instance: {{ .Release.Name }} }
    spec:
      replicas: {{ .Values.replicas }}
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web, app.kubernetes.io/managed-by: {{ .Release.Service }} }}
        spec:
          containers: [{name: web, image: {{ .Values.image | quote }}, envFrom: [{secretRef: {name: login}}]}]
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: web}
    spec: {selector: {app: web}, ports: [{port: 80}]}
    ---
    apiVersion: v1
    kind: Secret
    metadata: {name: login}
    stringData: {password: {{ required "give a password" .Values.password | quote }} }
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: {{ .Release.Namespace }} }
    rules: []
"""
EXTRAS = """
    apiVersion: GROUP/v1
    kind: Widget
    metadata: {name: one}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: {{ .Release.Namespace }}-hook, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
    rules: []
"""
CRD = """
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: widgets.GROUP}
    spec:
      group: GROUP
      scope: Namespaced
      names: {kind: Widget, plural: widgets}
      versions:
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, nullable: false}}}
"""
PASSWORD = "correct-horse-1e3"


@dataclass
class Shop:
    cluster: Cluster
    namespace: str
    package: str
    folder: Path

    @property
    def operand(self):
        return Operand(self.cluster, "shop", self.namespace)

    @property
    def group(self):
        return f"{self.package}.example.org"

    @property
    def crd(self):
        return CRD.replace("GROUP", self.group)

    def write(self, folder="chart", *, extras=False, app=APP, **metadata):
        templates = {"app.yaml": app} | ({"extras.yaml": EXTRAS.replace("GROUP", self.group)} if extras else {})
        files = {"crds/widgets.yaml": self.crd} if extras else {}
        values = {"replicas": 2, "image": "app:1"}
        return write_chart(self.folder / folder, templates, values, name=self.package, files=files, **metadata)

    def helm(self, *arguments, **options):
        return self.cluster.run([tool("helm"), *arguments, "-n", self.namespace], **options).stdout

    def install(self, *, extras=False, **options):
        chart = self.write(extras=extras)
        self.helm("install", "shop", chart, "--set", f"password={PASSWORD}", **options)
        eventually(lambda: len(self.pods()) == 2)
        return chart

    def releases(self):
        return self.helm("list", "-q").split()

    def pods(self):
        """With the pod template, so that a rollout shows before it has made a pod."""
        template = str(self.cluster.get("Deployment", "shop", self.namespace)["spec"]["template"])
        return {(pod["metadata"]["uid"], template) for pod in self.cluster.list("Pod", self.namespace)}

    def outlast(self, verb, *arguments, **options):
        return self.cluster.outlast(verb, "shop", "-n", self.namespace, *arguments, **options)

    def one_write_at_a_time(self, verb, *arguments, after_each):
        """Run a command again and again, cutting it off at its second new write. Returns the number of runs."""
        made, fresh = set(), []

        def rule(call):
            write = call.method, call.path
            if not call.is_write or call.resource in ("leases", "subjectaccessreviews") or write in made:
                return None
            fresh.append(write)
            if len(fresh) > 1:
                return Refuse(400, "cut off")
            made.add(write)
            return None

        with Proxy(self.cluster, as_admin=True) as proxy:
            proxy.rule = rule
            kubeconfig = write_kubeconfig(self.folder / "proxied", proxy.url, self.cluster.certificate_authority, "-")
            for runs in range(1, 30):
                fresh.clear()
                finished = self.outlast(verb, *arguments, f"--kubeconfig={kubeconfig}", check=False)
                if finished.returncode == 0:
                    return runs
                assert "cut off" in finished.stderr, finished.stderr
                after_each()
        raise AssertionError(f"it never finishes; it wrote {made}")


@pytest.fixture
def shop(cluster, operator, namespace, package, tmp_path):
    yield Shop(cluster, namespace, package, tmp_path)
    for name in (namespace, f"{namespace}-hook"):
        cluster.delete("ClusterRole", name)
