"""A revision that does not become healthy goes back to the last one that did."""

import base64

import pytest

from testkit.harness.looking import history, image_of, runs
from testkit.harness.waiting import consistently, eventually
from testkit.sample import PARAMETERS, app


def config(name):
    return f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name} }} }}"


@pytest.fixture
def first(publish):
    return publish(app(more=config("old")), parameters=PARAMETERS)


@pytest.fixture
def hello(first, create_operand):
    hello = create_operand(first, version="*", timeout="2s")
    hello.wait()
    return hello


def test_a_bad_release_rolls_back_and_is_left_alone_until_a_good_one_comes(operator, namespace, first, hello):
    pods, old = hello.pod_uids(), hello.object("ConfigMap", "old")["metadata"]["uid"]
    hello.patch(timeout="10m")
    first.release("1.1.0", app("crash", config("new")))
    hello.wait("Ready", False, "Unhealthy", "exit code 3")
    assert hello.installed_version() == "1.0.0"
    hello.patch(timeout="1s")
    assert "1.1.0" in hello.wait("Stalled", True, "RolledBack", "exit code 3")["message"]
    eventually(lambda: hello.pod_uids() == pods and hello.object("ConfigMap", "new") is None)
    hello.wait("Healthy")
    assert (hello.installed_version(), image_of(hello)) == ("1.0.0", "app:1")
    assert hello.object("ConfigMap", "old")["metadata"]["uid"] == old
    failed = next(entry for entry in hello.status()["history"] if entry["version"] == "1.1.0")
    assert (failed["outcome"], "exit code 3" in failed["cause"]) == ("RolledBack", True)
    operator.settle(namespace)
    consistently(lambda: not operator.writes(namespace), 1.5)  # longer than the timeout
    hello.next_pass()
    assert {write.subresource for write in operator.writes(namespace)} == {"status"}
    hello.patch(timeout="10m")
    first.release("1.2.0", app("app:2"))
    eventually(lambda: runs(hello, "1.2.0"))
    assert history(hello)[0] == ("1.2.0", "Healthy")


def test_bad_values_roll_back_and_a_request_tries_them_again(cluster, namespace, hello):
    hello.patch(values={"image": "slow"})
    hello.wait("Ready", False, "RolledBack")
    eventually(lambda: image_of(hello) == "app:1")
    before = hello.object("Deployment")["metadata"]["generation"]
    hello.reconcile()
    # The try lasts only for the timeout, so look for its two writes instead: there, and back.
    eventually(lambda: hello.object("Deployment")["metadata"]["generation"] >= before + 2)
    hello.wait("Ready", False, "RolledBack")
    hello.patch(values={"image": None}, timeout="10m")
    hello.wait()


def test_an_upgrade_that_the_server_refuses_writes_nothing(first, hello):
    generation = hello.object("Deployment")["metadata"]["generation"]
    first.release("1.1.0", app("app:2", "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {type: Odd}}"))
    hello.wait("Applied", False, message="Service")
    assert (hello.installed_version(), hello.object("Deployment")["metadata"]["generation"]) == ("1.0.0", generation)


def test_an_apply_that_fails_halfway_rolls_back(cluster, namespace, first, hello):
    # Each passes the dry run by itself; the second cannot have the address that the first has taken.
    service = "{apiVersion: v1, kind: Service, metadata: {name: NAME}, spec: {clusterIP: ADDRESS, ports: [{port: 1}]}}"
    address = cluster.apply(service.replace("NAME", "probe").replace("ADDRESS", "''"), namespace)["spec"]["clusterIP"]
    cluster.delete("Service", "probe", namespace)
    both = "\n---\n".join(service.replace("NAME", name).replace("ADDRESS", address) for name in "ab")
    first.release("1.1.0", app("app:2", both))
    hello.wait("Ready", False, "RolledBack", "already allocated")
    eventually(lambda: image_of(hello) == "app:1" and not hello.objects("Service"))


def test_a_first_install_keeps_trying(cluster, namespace, first, create_operand):
    hello = create_operand(first, values={"image": "slow"}, timeout="1s")
    hello.wait("Stalled", True, "TimedOut")
    assert image_of(hello) == "slow"
    eventually(hello.pods)
    cluster.release_pods(namespace)
    hello.wait()
    assert history(hello) == [("1.0.0", "Healthy")]


@pytest.mark.parametrize(
    ("on_template", "on_operand"),
    [({"rollback": False}, {}), ({}, {"rollback": False}), ({}, {"approvedVersions": ["1.1.0"]})],
    ids=["irreversible", "switched-off", "no-longer-approved"],
)
def test_where_it_may_not_go_back_it_stays_and_says_so(first, hello, on_template, on_operand):
    hello.patch(on_operand)
    first.release("1.1.0", app("crash"), **on_template)
    hello.wait("Healthy", False, "TimedOut", "exit code 3")
    assert image_of(hello) == "crash"
    assert history(hello)[0] == ("1.1.0", "Failed")


def test_a_healthy_revision_that_fails_later_is_not_rolled_back(cluster, namespace, first, hello):
    hello.patch(timeout="1m")
    first.release("1.1.0", app("app:2"))
    eventually(lambda: runs(hello, "1.1.0"))
    hello.patch(timeout="1s")
    cluster.make_pods("crash", namespace)
    hello.wait("Ready", False, "Unhealthy")
    consistently(lambda: image_of(hello) == "app:2", 1.5)  # longer than the timeout
    hello.next_pass()
    assert image_of(hello) == "app:2"


def test_a_rollback_keeps_todays_generated_secret(cluster, namespace, publish, create_operand):
    secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  password: \"{{ secret('db', 20) }}\""
    first = publish(app(more=secret), parameters=PARAMETERS)
    hello = create_operand(first, version="*")
    hello.wait()

    def password():
        return base64.b64decode(hello.object("Secret", "db")["data"]["password"])

    before = password()
    first.release("1.1.0", app("crash", secret))
    eventually(lambda: image_of(hello) == "crash")
    cluster.outlast("rotate", "hello", "db", "-n", namespace)
    rotated = eventually(lambda: password() != before and password())
    hello.patch(timeout="1s")
    hello.wait("Ready", False, "RolledBack")
    eventually(lambda: image_of(hello) == "app:1")
    assert password() == rotated


def test_a_rollback_leaves_crds_as_they_are(cluster, token, publish, create_operand):
    def crd(description):
        return f"""
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: dials.{token}.example.org}}
spec:
  group: {token}.example.org
  scope: Namespaced
  names: {{kind: Dial{token}, plural: dials}}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {{openAPIV3Schema: {{type: object, description: {description} }} }}
"""

    first = publish(app(more=crd("one")), parameters=PARAMETERS, clusterScoped=True, allowedNamespaces=["*"])
    hello = create_operand(first, version="*", timeout="2s")
    hello.wait()
    first.release("1.1.0", app("crash", crd("two")))
    hello.wait("Ready", False, "RolledBack")
    eventually(lambda: image_of(hello) == "app:1" and hello.matching("Healthy"))
    [live] = hello.objects("CustomResourceDefinition")
    assert live["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] == "two"
