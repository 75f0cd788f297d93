"""One Operand's outputs as another's values."""

import json

import pytest

from testkit.charts import chart
from testkit.clusters.client import ApiError
from testkit.harness.looking import secret_value
from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, PASSWORD, SERVICE, config
from testkit.sample import app as application

OUTPUTS = {
    "host": {"value": "{{ operand.name }}.{{ operand.namespace }}.svc"},
    "password": {"value": "{{ secret('password') }}", "sensitive": True},
    "address": {"target": {"kind": "Service"}, "cel": "object.spec.clusterIP"},
}
CONSUMER = config(data='{address: "{{ values.greeting }}", password: "{{ values.extra }}"}')


def takes(name, **paths):
    return [{"kind": "Operand", "name": name, "key": key, "path": path} for path, key in paths.items()]


def test_a_consumer_waits_for_follows_and_outlives_its_producer(
    cluster, operator, publish, new_package, create_operand
):
    consumer = publish(CONSUMER, package=new_package(), parameters=PARAMETERS)
    app = create_operand(consumer, "app", valuesFrom=takes("db", greeting="address", extra="password"))
    app.wait("Ready", False, "DependencyNotReady", "does not exist")
    producer = publish(PASSWORD + SERVICE, outputs=OUTPUTS)
    db = create_operand(producer, "db", deletionPolicy="Orphan")
    app.wait()
    address, first = db.object("Service")["spec"]["clusterIP"], secret_value(db, "password")
    assert app.object("ConfigMap")["data"] == {"address": address, "password": first}
    assert db.status()["outputs"] == {"host": f"db.{db.namespace}.svc", "address": address}

    cluster.outlast("rotate", "db", "password", "-n", db.namespace, "--wait")
    second = secret_value(db, "password")
    eventually(lambda: app.object("ConfigMap")["data"]["password"] == second != first and app.is_ready())
    edited = {**app.get(), "spec": {**app.get()["spec"], "valuesFrom": takes("db", greeting="password", extra="host")}}
    diff = cluster.outlast("diff", "-", input=json.dumps(edited), check=False)
    assert diff.returncode == 1 and "<hidden>" in diff.stdout
    said = json.dumps([db.status(), app.status(), db.events(), app.events(), diff.stdout]) + operator.logs()
    assert first not in said and second not in said
    with pytest.raises(ApiError, match="outputs is immutable"):
        producer.patch(outputs={"host": None})

    db.delete(wait=True)
    app.wait("Ready", False, "DependencyNotReady", "Operand db, which does not exist")
    cluster.delete("ConfigMap", "app", app.namespace)
    eventually(lambda: app.object("ConfigMap")["data"]["password"] == second)


def test_a_cycle_is_reported_and_a_chart_feeds_others_all_the_same(publish, new_package, create_operand):
    manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ .Release.Name }}'}\ndata: {port: '80'}\n"
    port = {"port": {"target": {"kind": "ConfigMap"}, "cel": "object.data.port"}}
    wrapped = chart({"config.yaml": manifest}, wrapper="{}")
    template = publish(None, chart=wrapped, parameters=PARAMETERS, outputs=port)
    ring = [create_operand(template, name, valuesFrom=takes(other, extra="port")) for name, other in ("ab", "ba")]
    create_operand(template, "c")
    consumer = publish(CONSUMER, package=new_package(), parameters=PARAMETERS)
    fed = create_operand(consumer, "d", valuesFrom=takes("c", greeting="port"))
    for operand in ring:
        operand.wait("Ready", False, "DependencyNotReady", "has a cycle")
    eventually(lambda: fed.object("ConfigMap")["data"]["address"] == "80")


def test_a_password_is_followed_though_its_producer_has_rolled_back(publish, new_package, create_operand):
    db = create_operand(publish(PASSWORD + SERVICE + application(), parameters=PARAMETERS, outputs=OUTPUTS), "db")
    consumer = publish(CONSUMER, package=new_package(), parameters=PARAMETERS)
    fed = create_operand(consumer, "fed", valuesFrom=takes("db", extra="password"))
    fed.wait()
    first = secret_value(db, "password")
    db.patch(values={"image": "crash"}, timeout="3s")
    db.annotate({"outlast.dev/rotate": '{"password": "1"}'})
    eventually(lambda: fed.object("ConfigMap")["data"]["password"] == secret_value(db, "password") != first)
    assert db.condition("Ready")["reason"] == "RolledBack"
