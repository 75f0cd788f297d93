"""Each step shows its real result and checks it: the demo fails if a promise does not hold."""

from contextlib import chdir
from tempfile import TemporaryDirectory

from testkit.clusters.cluster import Cluster
from testkit.clusters.images import WEB
from testkit.harness.handles import Operand
from testkit.harness.installation import NAMESPACE, SERVICE_ACCOUNT
from testkit.harness.traffic import RequestLoop
from testkit.harness.waiting import eventually
from tools.demo.stage import Installer
from tools.demo.terminal import heading, note, run, show, verdict

OPERAND = f"""\
apiVersion: outlast.dev/v1alpha1
kind: Operand
metadata:
  name: hello
spec:
  package: web-service
  values:
    image: {WEB}
"""
PODS = "kubectl get pods"
PLACES = "kubectl get pods -o custom-columns=NAME:.metadata.name,NODE:.spec.nodeName"


class Demo:
    def __init__(self, cluster: Cluster, installer: Installer) -> None:
        self.cluster = cluster
        self.installer = installer
        self.hello = Operand(cluster, "hello", "default")

    def play(self) -> None:
        self.install()
        self.apply_an_operand()
        self.delete_its_deployment()
        self.drain_a_node()
        self.adopt_a_release()
        self.uninstall()
        self.reinstall()

    def install(self) -> None:
        heading("Install the operator")
        self.installer.install()

    def apply_an_operand(self) -> None:
        heading("Apply an Operand")
        run(self.cluster, "kubectl apply -f -", OPERAND)
        run(self.cluster, "kubectl wait operand/hello --for=condition=Ready --timeout=90s")
        run(self.cluster, "kubectl get operands")
        run(self.cluster, "kubectl get serviceaccount,service,deployment,pdb -l outlast.dev/operand=hello -o name")
        run(self.cluster, PLACES)
        self.fetch_the_page()

    def delete_its_deployment(self) -> None:
        heading("Delete its Deployment")
        pods = self.hello.restarts()
        self.delete_and_await("Deployment")
        eventually(lambda: self.hello.object("Deployment")["status"]["readyReplicas"] == len(pods))
        run(self.cluster, "kubectl get deployment hello")
        run(self.cluster, PODS)
        verdict(self.hello.restarts() == pods, "a new Deployment, with the same pods")

    def drain_a_node(self) -> None:
        heading("Drain a node under load")
        if not self.cluster.runs_pods:
            note("Not shown: a drain needs real nodes.")
            return
        node = self.hello.pods()[0]["spec"]["nodeName"]
        with RequestLoop(self.cluster, "hello", "default") as requests:
            run(self.cluster, f"kubectl drain {node} --ignore-daemonsets --delete-emptydir-data")
            self.await_two_ready_pods()
        run(self.cluster, f"kubectl uncordon {node}")
        run(self.cluster, PLACES)
        verdict(
            not requests.failures, f"{requests.succeeded} requests during the drain, {len(requests.failures)} failed"
        )

    def adopt_a_release(self) -> None:
        heading("Adopt a Helm release under load")
        shop, (repository, tag) = Operand(self.cluster, "shop", "shop"), WEB.split(":")
        values = f"image.repository={repository},image.tag={tag},service.port=8080,replicaCount=2"
        with TemporaryDirectory() as folder, chdir(folder):
            run(self.cluster, "helm create shop")
            run(self.cluster, f"helm install shop ./shop -n shop --create-namespace --wait --hide-notes --set {values}")
            pods = {pod["metadata"]["uid"]: 0 for pod in self.cluster.list("Pod", "shop")}
            adopt = "outlast adopt shop -n shop --chart ./shop --yes"
            if self.cluster.runs_pods:
                eventually(lambda: self.cluster.fetch("shop", "shop"))
                with RequestLoop(self.cluster, "shop", "shop") as requests:
                    run(self.cluster, adopt)
                failed = len(requests.failures)
                verdict(not failed, f"{requests.succeeded} requests during the adoption, {failed} failed")
            else:
                run(self.cluster, adopt)
                note("Not shown: the load needs real nodes.")
        run(self.cluster, "helm list -n shop")
        verdict(shop.restarts() == pods, "an Operand now, with the pods that Helm started")

    def uninstall(self) -> None:
        heading("Uninstall the operator, with its ServiceAccount and RBAC")
        pods = self.hello.restarts()
        self.installer.uninstall()
        left = self.cluster.get("ServiceAccount", SERVICE_ACCOUNT, NAMESPACE)
        bindings = self.cluster.list("ClusterRoleBinding", labels="outlast.dev/component=operator")
        verdict(not left and not bindings, "the operator's ServiceAccount and its rights are gone")
        verdict(self.hello.restarts() == pods, "the same pods, none restarted")
        self.fetch_the_page()

        heading("Delete a pod, with no operator")
        run(self.cluster, f"kubectl delete pod {self.hello.pods()[0]['metadata']['name']}")
        self.await_two_ready_pods()
        run(self.cluster, PODS)
        verdict(len(self.hello.restarts().keys() - pods.keys()) == 1, "a new pod started")

    def reinstall(self) -> None:
        heading("Install it again")
        pods = self.hello.restarts()
        self.installer.install()
        self.hello.wait("Ready", timeout=90)
        run(self.cluster, "kubectl get operands")
        self.delete_and_await("Service")
        run(self.cluster, "kubectl get service hello")
        verdict(self.hello.restarts() == pods, "looked after again, with the same pods")
        self.fetch_the_page()

    def fetch_the_page(self) -> None:
        if not self.cluster.runs_pods:
            note("Not shown: fetching the page needs real nodes.")
            return
        page = eventually(lambda: self.cluster.fetch("hello", "default"))
        address, _ = self.cluster.service_address("hello", "default")
        show(f"GET http://{address}/ from a node: {page}")

    def delete_and_await(self, kind: str) -> None:
        old = self.hello.object(kind)["metadata"]["uid"]
        # The successor can arrive so soon that kubectl takes it for the object whose end it awaits.
        run(self.cluster, f"kubectl delete {kind.lower()} hello --wait=false")
        eventually(lambda: self.hello.object(kind)["metadata"]["uid"] != old)

    def await_two_ready_pods(self) -> None:
        eventually(lambda: [pod["status"]["containerStatuses"][0]["ready"] for pod in self.hello.pods()] == [True] * 2)
