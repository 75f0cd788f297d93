"""What is closed to a tenant does not reach them through a value, a rule, an output, a lookup or a rollback."""

import base64
import json

import pytest

from testkit.charts import chart
from testkit.clusters.client import ApiError
from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, PASSWORD, config, job
from tests.cluster.lifecycle.test_jobs import fail_with

WATCHED = {"outlast.dev/watch": "true"}
CLOSED = "correct-horse-battery"
GREETING = config(data='{greeting: "{{ values.greeting }}"}')
LOOKUP = """
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: hello}
    data: {found: "{{ lookup "v1" "Secret" .Values.namespace .Values.name | dig "data" "key" "nothing" }}"}
"""
READ = pytest.mark.cannot("Read a Secret through a value or a rule")
LOOK_UP = pytest.mark.cannot("Read through a chart's `lookup`")
ROLL_BACK = pytest.mark.cannot("Roll back to what is no longer theirs")


@pytest.fixture
def put(cluster, namespace):
    def put(name, labels=None, namespace=namespace, **data):
        metadata = {"name": name, "labels": labels or {}}
        cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}, namespace)

    return put


@pytest.fixture
def looking_chart(publish):
    parameters = {"additionalProperties": {"type": "string"}}
    return publish(None, chart=chart(LOOKUP, wrapper="{{ values }}"), parameters=parameters)


def taking(kind, name, key="key"):
    return [{"kind": kind, "name": name, "key": key, "path": "greeting"}]


def rule(kind, message):
    return {"condition": "Told", "target": {"kind": kind}, "celExpressions": ["true"], "messageExpression": message}


def refusal(operand, revision):
    operand.annotate(
        {"outlast.dev/rollback": (request := f"{revision}@{operand.get()['metadata']['resourceVersion']}")}
    )
    eventually(lambda: operand.status()["rollback"]["request"] == request)
    return operand.status()["rollback"].get("refusal")


@READ
def test_an_unlabelled_secret_cannot_be_told_from_a_missing_one(tenant, publish, put, create_namespace):
    put("closed", key=CLOSED)
    put("absent", WATCHED, create_namespace("other"), key=CLOSED)
    template, said = publish(GREETING, parameters=PARAMETERS), set()
    for name in ("closed", "absent"):
        operand = tenant.create_operand(template, name, valuesFrom=taking("Secret", name))
        said.add(operand.wait("Rendered", False)["message"].replace(name, "NAME"))
        assert operand.object("ConfigMap") is None
    assert len(said) == 1


@READ
def test_a_rule_sees_no_secret_and_nothing_of_someone_else(cluster, tenant, publish, put):
    put("open", WATCHED, key=CLOSED)
    cluster.apply(config("neighbour"), tenant.namespace)
    spelt_out = rule("ConfigMap", "object.metadata.name + ': ' + object.data.greeting.split('').join(' ')")
    template = publish(GREETING + PASSWORD, parameters=PARAMETERS)
    hello = tenant.create_operand(template, valuesFrom=taking("Secret", "open"), conditionRules=[spelt_out])
    assert hello.wait("Told")["message"] == f"hello: {' '.join('<hidden>')}"
    hello.patch(conditionRules=[spelt_out | {"target": {"kind": "ConfigMap", "name": "neighbour"}}])
    hello.wait("Told", "Unknown", message="no object matches")
    with pytest.raises(ApiError, match="Secret"):
        hello.patch(conditionRules=[rule("Secret", "object.data.password")])


@READ
def test_a_rule_sees_no_secret_that_drift_ignore_has_kept_in_an_object(tenant, publish, put):
    put("open", WATCHED, key=CLOSED)
    hello = tenant.create_operand(publish(GREETING, parameters=PARAMETERS), valuesFrom=taking("Secret", "open"))
    hello.wait()
    hello.patch(valuesFrom=None, drift={"ignore": [{"kind": "ConfigMap", "paths": ["/data"]}]})
    hello.wait()
    assert hello.object("ConfigMap")["data"]["greeting"] == CLOSED
    hello.patch(conditionRules=[rule("ConfigMap", "object.data.greeting.split('').join(' ')")])
    assert hello.wait("Told")["message"] == " ".join("<hidden>")


@READ
def test_a_failed_job_confirms_no_guess_at_a_key_that_it_was_not_given(tenant, publish, put):
    put("db", user="given-to-the-pod", password=CLOSED)
    mount = "volumes: [{name: db, secret: {secretName: db, items: [{key: user, path: user}]}}]"
    hello = tenant.create_operand(publish(job(image="slow", pod=mount)))
    fail_with(hello, f"given-to-the-pod, wrong-guess, {CLOSED}")
    hello.wait("Stalled", True, message=f"<hidden>, wrong-guess, {CLOSED}")


@pytest.mark.cannot("Take the outputs of another namespace")
def test_outputs_stay_in_their_namespace_and_sensitive_ones_out_of_status(
    tenant, publish, create_operand, create_namespace
):
    producer = publish(PASSWORD, outputs={"key": {"value": "{{ secret('password', 24) }}", "sensitive": True}})
    other = create_namespace("other")
    create_operand(producer, "db", other).wait()
    hello = tenant.create_operand(publish(GREETING, parameters=PARAMETERS), valuesFrom=taking("Operand", f"{other}/db"))
    for name in (f"{other}/db", "db"):
        hello.patch(valuesFrom=taking("Operand", name))
        hello.wait("Ready", False, "DependencyNotReady", "does not exist")
    assert hello.object("ConfigMap") is None
    own = tenant.create_operand(producer, "db")
    hello.wait()
    password = base64.b64decode(own.object("Secret")["data"]["password"]).decode()
    assert hello.object("ConfigMap")["data"]["greeting"] == password
    assert password not in json.dumps([tenant.list("Operand", tenant.namespace), hello.events(), own.events()])


@LOOK_UP
@ROLL_BACK
def test_a_lookup_finds_only_a_watched_secret_and_no_rollback_brings_that_back(
    tenant, looking_chart, put, create_namespace
):
    other = create_namespace("other")
    put("open", WATCHED, key=CLOSED)
    put("closed", key=CLOSED)
    put("open", WATCHED, other, key=CLOSED)
    hello = tenant.create_operand(looking_chart, values={"namespace": tenant.namespace, "name": "open"})
    hello.wait()
    assert base64.b64decode(hello.object("ConfigMap")["data"]["found"]).decode() == CLOSED
    for where, name in (
        (tenant.namespace, "closed"),
        (other, "open"),
        ("outlast-state", f"record.{tenant.namespace}.hello"),
    ):
        hello.patch(values={"namespace": where, "name": name})
        hello.wait()
        assert hello.object("ConfigMap")["data"]["found"] == "nothing"
    put("open", key=CLOSED)
    hello.next_pass()
    assert "holds values from Secret open" in refusal(hello, 1)


@LOOK_UP
def test_a_lookup_does_not_find_what_a_privileged_template_left_outside(
    tenant, publish, looking_chart, create_namespace
):
    other = create_namespace("other")
    secret = f"{{apiVersion: v1, kind: Secret, metadata: {{name: left, namespace: {other}}}, stringData: {{key: x}} }}"
    privileged = publish(secret, targetNamespaces=[other], allowedNamespaces=[tenant.namespace])
    old = tenant.create_operand(privileged, deletionPolicy="Orphan")
    old.wait()
    old.delete(wait=True)
    hello = tenant.create_operand(looking_chart, values={"namespace": other, "name": "left"})
    assert eventually(lambda: hello.object("ConfigMap"))["data"]["found"] == "nothing"


@ROLL_BACK
def test_a_rollback_needs_the_secrets_and_the_policies_of_today(tenant, publish, put, create_policy):
    put("open", WATCHED, key=CLOSED)
    hello = tenant.create_operand(publish(GREETING, parameters=PARAMETERS), valuesFrom=taking("Secret", "open"))
    hello.wait()
    hello.patch(valuesFrom=None)
    hello.wait()
    put("open", key=CLOSED)
    hello.next_pass()
    assert "holds values from Secret open" in refusal(hello, 1)
    put("open", WATCHED, key=CLOSED)
    create_policy(values={"greeting": "ruled"})
    eventually(lambda: hello.object("ConfigMap")["data"]["greeting"] == "ruled" and hello.is_ready())
    assert "OperandPolicies in force have changed" in refusal(hello, 1)
    assert hello.object("ConfigMap")["data"]["greeting"] == "ruled"
