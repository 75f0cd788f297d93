"""What the API server says of an Operand's values, with no webhook."""

import json
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, seed, settings

from outlast.rendering.request import SourcedValue
from outlast.rendering.values import Parameters
from testkit.charts import chart
from testkit.clusters.client import ApiError
from testkit.harness import installation
from testkit.harness.packages import admission_objects, ask, listed
from testkit.harness.waiting import consistently, eventually
from tests.cluster.packages.schemas import COUNT, PLAIN, SCHEMAS, TEXT, mapping, moved, sources_for, values_near

MANIFESTS = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ operand.name }}'}\n"
SLIP = {"image": "app", "replicas": "three"}


@pytest.fixture
def says(cluster, operator, namespace, package):
    def says(values, namespace=namespace, metadata=None, **spec):
        return ask(cluster, namespace, {"package": package, "values": values, **spec}, metadata)

    return says


@pytest.fixture
def offer(cluster, publish, package, says):
    """Publishes a version, and waits until the API server checks it."""

    def offer(parameters, version="1.0.0"):
        publish(MANIFESTS, version, package, parameters=parameters)
        try:
            eventually(lambda: says({"noSuchName": 1}, version=version))
        except AssertionError:
            pytest.fail(f"it is not checked: {(cluster.get('OperandPackage', package) or {}).get('status')}")

    return offer


def sourcing(*paths):
    return [{"kind": "Secret", "name": "any", "key": "any", "path": path} for path in paths]


@pytest.mark.parametrize("name", SCHEMAS)
def test_it_never_objects_to_values_that_the_operator_accepts(offer, says, name):
    offer(SCHEMAS[name])
    parameters, seen = Parameters(SCHEMAS[name]), Counter()

    def is_accepted(values, sources):
        accepted = not parameters.refusals(values, [SourcedValue(path, text, False) for path, text in sources])
        answer = says(values, valuesFrom=sourcing(*(path for path, _ in sources)))
        assert not answer.refusal
        assert not (accepted and answer), answer
        seen["accepted" if accepted else "caught" if answer else "missed"] += 1
        return accepted

    @seed(16)
    @settings(max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(values_near(SCHEMAS[name]), sources_for(SCHEMAS[name]))
    def compare(values, sources):
        if is_accepted(values, sources) and len(values) > 1:
            for variant in moved(values):
                is_accepted(*variant)

    compare()
    assert min(seen["accepted"], seen["caught"]) >= 5, seen


def test_one_warning_names_every_mistake_and_quotes_no_value(cluster, offer, says, package, namespace):
    offer(PLAIN)
    values = {
        "replicas": "hunter2",
        "replcas": 1,
        "size": "huge",
        "ratio": 0,
        "database": {"port": 10},
        "ports": [{"port": 1, "nme": "a"}],
        "env": {"A": 1, "b\n": "c"},
        "odd\nname": 1,
    }
    said = says(values).warnings
    assert "hunter2" not in said
    for problem in (
        f"the values do not fit {package} 1.0.0: ",
        "values.replicas: expected an integer",
        "values.replcas: unknown value",
        "values.image: required",
        "values.size: expected one of",
        "values.ratio: expected more than 0",
        "values.database.password: required",
        "values.database.port: expected at most 9",
        "values.ports[].nme: unknown value",
        "values.env.*: expected a string",
        "values.?: unknown value",
    ):
        assert problem in said
    assert "values.image: expected a match for" in says({"image": "App"}).warnings
    assert not says({"replicas": "three"}, valuesFrom=sourcing("image", "replicas"))
    assert "database.password: required" in says({"database": {}}, valuesFrom=sourcing("image")).warnings

    operand = {"apiVersion": "outlast.dev/v1alpha1", "kind": "Operand", "metadata": {"name": "slip"}}
    text = json.dumps({**operand, "spec": {"package": package, "values": SLIP}})
    applied = cluster.kubectl("apply", "-n", namespace, "-f", "-", input=text, check=False)
    assert "slip created" in applied and "values.replicas: expected an integer" in applied


def test_values_must_fit_a_version_that_the_operand_could_run(cluster, offer, says, create_operand, package):
    offer(mapping(old=COUNT))
    hello = create_operand(package, values={"old": 1})
    hello.wait("Ready")
    offer(mapping(new=COUNT), "2.1.0")

    for version in (None, "*", ">=1", "1.0.0", "^1", "3.0.0"):
        assert not says({"old": 1}, version=version), version
    for version in ("2.1.0", "=v2.1.0", "2.x", "~2.1"):
        assert f"{package} 2.1.0: values.old: unknown" in says({"old": 1}, version=version).warnings, version
    assert says({"old": 1, "new": 1})

    def edit(**spec):
        path, merge = cluster.path("Operand", hello.name, hello.namespace), "application/merge-patch+json"
        return cluster.warnings("PATCH", path, {"spec": spec}, {"Content-Type": merge})

    assert not edit(version="2.1.0", values={"old": 2})  # the upgrade is held, and 1.0.0 takes the edit
    assert not edit(version="2.1.0", values={"old": None, "new": 2})
    assert edit(values={"old": None, "new": 2})  # with no version, it stays on 1.0.0


def test_a_policy_denies_where_it_matches_and_its_values_count(offer, says, create_policy, create_namespace, token):
    offer(PLAIN)
    strict, other = create_namespace("prod", {"tier": "gold"}), create_namespace("prod", {"tier": "tin"})
    unmatched = create_namespace("test", {"tier": "gold"})
    match = {
        "packages": [f"*{token}*"],
        "namespaces": ["pro[cd]-*"],
        "namespaceSelector": {"matchLabels": {"tier": "gold"}},
    }
    policy = create_policy(match=match, validation="Deny", values={"image": "app", "database": {"password": "ab"}})

    eventually(lambda: "values.replicas: expected an integer" in says(SLIP, strict).refusal and not says({}, other))
    assert not says({"database": {"port": 1}}, strict)
    for namespace in (other, unmatched):
        assert says(SLIP, namespace).warnings and not says(SLIP, namespace).refusal
    policy.delete()
    eventually(lambda: says(SLIP, strict).warnings and says({}, strict).warnings)


@pytest.mark.exclusive
def test_a_refusal_holds_up_no_restore_finalizer_or_deletion(
    cluster, operator, offer, says, create_operand, create_policy, package
):
    offer(PLAIN)
    hello = create_operand(package, values={"image": "app"})
    hello.wait("Ready")
    hello.patch(values=SLIP)
    hello.wait("Ready", False)
    create_policy(validation="Deny")
    eventually(lambda: says(SLIP).refusal)
    with pytest.raises(ApiError, match="replicas: expected an integer"):
        hello.patch(values={"replicas": "four"})
    hello.patch(timeout="1m")
    assert not says(SLIP, metadata={"finalizers": ["outlast.dev/lifecycle"]})
    assert not says(SLIP, metadata={"labels": {"velero.io/restore-name": "monday"}})

    hello.next_pass()
    operator.stop()
    hello.delete()
    hello.patch(values={"replicas": "five"})
    installation.force_delete(cluster, hello.get())
    assert hello.is_gone()
    cluster.outlast("restore", hello.name, "-n", hello.namespace)
    assert hello.get()["spec"]["values"] == SLIP
    assert says(SLIP).refusal


def test_a_schema_past_the_limits_is_checked_in_part_and_the_package_says_so(cluster, offer, says, package):
    deep = COUNT
    for _ in range(20):
        deep = mapping(within=deep)
    wide = mapping(**{f"name{number}": {**TEXT, "pattern": "^[a-z]+$"} for number in range(1000)})
    offer(mapping(replicas=COUNT, deep=deep, wide=wide, many={"type": "array", "items": wide}))

    status = listed(cluster, package)["status"]
    assert status["checked"] == "Partly"
    assert "1.0.0: checked as far as CEL's limits allow, which leaves out values." in status["message"]
    assert "values.replicas: expected" in says({"replicas": 0}).warnings
    assert "values.wide.nome: unknown" in says({"wide": {"nome": "a"}}).warnings
    assert "values.wide.name0: expected" in says({"wide": {"name0": 1}}).warnings
    assert "values.many[].nome: unknown" in says({"many": [{"nome": "a"}]}).warnings
    assert not says({"many": [{"name1": "a"}] * 20_000})  # past the cost limit, a check gives way


def test_a_chart_is_checked_by_its_schema_or_by_its_wrapper(cluster, operator, publish, new_package, namespace):
    schema = json.dumps(mapping(["replicas", "owner"], replicas=COUNT, owner=TEXT))
    files = {"values.schema.json": schema}
    opened = publish(None, chart=chart("", {"replicas": 1}, files=files), allowedNamespaces=["*"]).package
    wrapped = publish(None, chart=chart("", wrapper="a: 1"), parameters=PLAIN).package
    bare = publish(None, chart=chart("", {"replicas": 1}), allowedNamespaces=["*"]).package

    def says(package, values):
        return ask(cluster, namespace, {"package": package, "values": values}).warnings

    for package in (opened, wrapped):
        eventually(lambda package=package: "values.replicas: expected an integer" in says(package, SLIP))
    assert "values.owner: required" in says(opened, {})
    assert not says(opened, {"owner": "me", "anything": "else"})
    status = eventually(lambda: listed(cluster, bare))["status"]
    assert (status["checked"], admission_objects(cluster, bare)) == ("No", [])
    assert "the chart has no values.schema.json" in status["message"]


def test_the_objects_follow_the_templates_and_nobody_else(cluster, operator, offer, package):
    offer(PLAIN)
    owner, name = eventually(lambda: listed(cluster, package)), f"outlast.{package}"
    made = admission_objects(cluster, package)
    assert [each["metadata"]["ownerReferences"][0]["uid"] for each in made] == [owner["metadata"]["uid"]] * 2
    assert owner["status"]["checked"] == "Fully"
    operator.mark()
    consistently(lambda: not [write for write in operator.writes() if package in write.name])

    cluster.patch("OperandPackage", package, None, {"spec": {"versions": []}})
    cluster.patch("ValidatingAdmissionPolicyBinding", name, None, {"spec": {"validationActions": ["Deny"]}})
    cluster.delete("ValidatingAdmissionPolicy", name)
    eventually(lambda: listed(cluster, package)["spec"] == owner["spec"])
    eventually(lambda: [each["spec"] for each in admission_objects(cluster, package)] == [m["spec"] for m in made])

    cluster.delete("OperandTemplate", f"{package}-1.0.0")
    eventually(lambda: not cluster.get("OperandPackage", package) and not admission_objects(cluster, package))


@pytest.mark.exclusive
def test_an_upgrade_that_lacks_the_crd_or_its_rights_works_and_catches_up(
    cluster, operator, offer, says, create_operand, package
):
    offer(PLAIN)
    operator.stop()
    cluster.kubectl("delete", "crd", "operandpackages.outlast.dev")
    role = cluster.get("ClusterRole", "outlast-operator")
    rules = [{**r, "resources": [x for x in r["resources"] if "operandpackages" not in x]} for r in role["rules"]]
    cluster.patch("ClusterRole", "outlast-operator", None, {"rules": rules})
    operator.start()
    create_operand(package, values={"image": "app"}).wait("Ready")

    cluster.patch("ClusterRole", "outlast-operator", None, {"rules": role["rules"]})
    eventually(lambda: not admission_objects(cluster, package))
    installation.install_crds(cluster)
    eventually(lambda: listed(cluster, package) and says(SLIP).warnings)

    operator.settle()
    operator.restart()
    eventually(lambda: operator.metrics().get('outlast_pass_seconds_count{kind="OperandPackage"}'))
    consistently(lambda: operator.writes() == [])
