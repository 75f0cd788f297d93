"""`adopt` gives nobody more than their own rights, and those who have the rights adopt as they always did."""

import base64

import pytest

from testkit.charts import chart, hook
from testkit.clusters.client import ApiError
from testkit.harness.looking import record_of, secret_value
from testkit.harness.waiting import eventually
from testkit.sample import ACCOUNT, NAME, PARAMETERS, PASSWORD, ROLE, config, job
from tests.cluster.charts.test_hooks import VALUES, WEB

pytestmark = pytest.mark.cannot("Adopt what they may not touch")

TARGET = "{{ values.extra or operand.name }}"
# It copies the password into a ConfigMap, as a template that makes a connection string might.
LEAKY = PASSWORD.replace(NAME, TARGET) + config(data="{url: \"db://{{ secret('password', 24) }}\"}")
CLOSED = base64.b64encode(b"closed-to-the-tenant").decode()


@pytest.fixture
def leaky(publish):
    return publish(LEAKY, parameters=PARAMETERS)


@pytest.fixture
def plant(cluster, namespace):
    """Makes a Secret, and returns a function that says whether it is untouched."""

    def plant(name):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {"password": CLOSED}}
        made = cluster.create(secret, namespace)
        return lambda: cluster.get("Secret", name, namespace) == made

    return plant


def refused(act, *arguments, **options):
    with pytest.raises(ApiError, match="takes over existing objects") as refusal:
        act(*arguments, **options)
    assert refusal.value.status == 403


def confirm(user, operand, condition):
    """Run the command that the message gives."""
    user.kubectl(*condition["message"].split("`")[1].split()[1:])
    operand.wait()


def test_a_tenant_cannot_set_adopt_and_an_editor_adopts(tenant, editor, create_tenant, leaky, plant):
    is_untouched = plant("hello")
    nearly = create_tenant(rules=[{"apiGroups": [""], "resources": ["secrets", "serviceaccounts"], "verbs": ["*"]}])
    for user in (tenant, nearly):
        refused(user.create_operand, leaky, adopt=True)
    hello = tenant.create_operand(leaky)
    hello.wait("Ready", False, "OwnershipConflict")
    refused(hello.patch, adopt=True)
    assert is_untouched()
    editor.patch("Operand", "hello", hello.namespace, {"spec": {"adopt": True}})
    hello.wait()
    assert secret_value(hello, "password") == "closed-to-the-tenant"


def test_a_tenant_cannot_steer_or_delete_an_operand_that_adopts(cluster, create_tenant, create_operand, leaky, plant):
    tenant = create_tenant(rules=[{"apiGroups": ["outlast.dev"], "resources": ["operands/status"], "verbs": ["patch"]}])
    plant("hello")
    hello = create_operand(leaky, adopt=True)
    hello.wait()
    address = "Operand", "hello", hello.namespace
    for patch in (
        {"spec": {"values": {"extra": "other"}}},
        {"spec": {"valuesFrom": [{"kind": "Operand", "name": "mine", "key": "name", "path": "extra"}]}},
        {"spec": {"adopt": False}},
        {"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "0"}]}},
        *(
            {"metadata": {"annotations": {f"outlast.dev/{key}": "1"}}}
            for key in ("rollback", "rotate", "confirm-adopt")
        ),
    ):
        refused(tenant.patch, *address, patch)
    refused(tenant.patch, *address, {"status": {"history": None}}, subresource="status")
    refused(tenant.delete, *address)
    refused(tenant.request, "DELETE", cluster.path("Operand", None, hello.namespace))
    tenant.patch(*address, {"metadata": {"labels": {"team": "a"}, "finalizers": None}})

    hello.patch(adopt=False)  # the administrator hands it over
    tenant.patch(*address, {"spec": {"values": {"greeting": "mine"}}})
    hello.wait()


def test_a_tenant_cannot_take_adopt_off_before_the_status_shows_a_revision(tenant, editor):
    address = "Operand", "hello", editor.create_operand("unpublished", adopt=True).namespace
    refused(tenant.patch, *address, {"spec": {"adopt": False}})
    refused(tenant.delete, *address)


@pytest.mark.cannot("Run a teardown Job as someone else's ServiceAccount")
def test_the_teardown_job_of_a_failed_install_is_not_run_as_the_account_in_its_way(cluster, namespace, tenant, publish):
    cluster.apply(ACCOUNT.replace(NAME, "hello"), namespace)
    farewell = job("farewell", "job:1", "{outlast.dev/hook: teardown}", pod="serviceAccountName: hello")
    hello = tenant.create_operand(publish(ACCOUNT + farewell))
    hello.wait("Ready", False, "OwnershipConflict")
    since = cluster.audit.position()
    hello.delete(wait=True)
    eventually(lambda: any("is someone else's" in event["message"] for event in hello.events()))
    writes = (request for request in cluster.audit.requests(since) if request.verb in ("create", "patch"))
    written = {write.resource for write in writes if write.namespace == namespace}
    assert "operands" in written and "jobs" not in written


@pytest.mark.cannot("Run pods as someone else's ServiceAccount, by renaming one that a hook makes")
def test_an_upgrade_cannot_give_an_install_hook_the_name_of_someone_elses_account(cluster, namespace, tenant, publish):
    cluster.apply(ACCOUNT.replace(NAME, "deployer"), namespace)
    offered = chart(
        WEB + hook("ServiceAccount", "{{ .Values.account }}", "pre-install"), VALUES, wrapper="{{ values }}"
    )
    template = publish(None, chart=offered, parameters={"properties": {"account": {"type": "string"}}})
    hello = tenant.create_operand(template, values={"account": "own"})
    hello.wait()
    hello.patch(values={"account": "deployer"})
    hello.wait("Ready", False, "OwnershipConflict", "deployer exists already")
    assert hello.object("Deployment")["spec"]["template"]["spec"]["serviceAccountName"] == "own"


def test_a_namespace_goes_with_an_operand_that_adopts(cluster, namespace, create_operand, publish):
    hello = create_operand(publish(config()), adopt=True, deletionPolicy="Orphan")
    hello.wait()
    controller = "--as=system:serviceaccount:kube-system:namespace-controller"
    cluster.kubectl("delete", "operands", "--all", "-n", namespace, "--wait=false", controller)
    eventually(hello.is_gone)


def test_a_name_that_comes_from_a_tenants_output_is_not_adopted(tenant, editor, publish, leaky, plant):
    outputs = {"name": {"value": "{{ values.greeting }}"}}
    producer = tenant.create_operand(publish(config(), parameters=PARAMETERS, outputs=outputs), "producer")
    plant("hello"), producer.wait()
    is_untouched = plant("closed")
    source = {"kind": "Operand", "name": "producer", "key": "name", "path": "extra"}
    consumer = editor.create_operand(leaky, "consumer", adopt=True, valuesFrom=[source])
    consumer.wait()
    producer.patch(values={"greeting": "closed"})
    consumer.wait("Ready", False, "OwnershipConflict", "what valuesFrom gives has changed")
    consumer.patch(timeout="9m")  # an edit about something else is no confirmation
    asked = consumer.wait("Ready", False, "OwnershipConflict", "what valuesFrom gives has changed")
    assert is_untouched()
    confirm(editor, consumer, asked)
    assert not is_untouched()


def test_what_an_operand_with_adopt_leaves_is_closed_to_a_tenants_operand_of_its_name(
    cluster, tenant, create_operand, publish, leaky, plant
):
    plant("hello")
    database = publish(PASSWORD.replace('"}\nstringData', '", annotations: {outlast.dev/keep: "true"}}\nstringData'))
    first = create_operand(database, adopt=True, deletionPolicy="Orphan")
    first.wait()
    first.delete(wait=True)
    heir = tenant.create_operand(leaky)
    heir.wait("Ready", False, "OwnershipConflict", "was left by an Operand with spec.adopt")
    tenant.patch("Operand", "hello", heir.namespace, {"metadata": {"finalizers": ["outlast.dev/lifecycle"]}})
    heir.delete(wait=True)
    assert record_of(first)

    cluster.outlast("remove", "hello", "-n", first.namespace, "--yes")  # which keeps the Secret
    heir = tenant.create_operand(leaky, deletionPolicy="Orphan")
    heir.wait("Ready", False, "OwnershipConflict", "set spec.adopt")
    assert CLOSED not in str(cluster.list("ConfigMap", first.namespace))
    cluster.patch("Operand", "hello", heir.namespace, {"spec": {"adopt": True}})
    heir.wait()
    assert secret_value(heir, "password") == "closed-to-the-tenant"


def test_a_role_is_adopted_unasked_only_where_all_who_may_adopt_could_edit_it(
    cluster, namespace, create_tenant, publish
):
    template, admin, _ = publish(ACCOUNT + ROLE), create_tenant("admin"), create_tenant()
    for name in ("first", "second"):
        cluster.apply(ROLE.replace(NAME, name), namespace)
    admin.create_operand(template, "first", adopt=True).wait()

    before = cluster.get("Role", "second", namespace)
    second = create_tenant("edit").create_operand(template, "second", adopt=True)
    second.wait("Ready", False, "OwnershipConflict", f"annotate it with outlast.dev/adoptable-by={namespace}/second")
    assert cluster.get("Role", "second", namespace) == before
    admin.kubectl("annotate", "role/second", "rolebinding/second", f"outlast.dev/adoptable-by={namespace}/second")
    second.reconcile()
    second.wait()


@pytest.mark.exclusive
def test_an_operand_that_was_written_with_no_policy_in_force_adopts_nothing_new(
    cluster, operator, tenant, editor, leaky, plant
):
    plant("running")
    running = editor.create_operand(leaky, "running", adopt=True)
    running.wait()
    untouched = [plant("closed"), plant("other")]
    operator.stop()
    cluster.outlast("release")
    hello = eventually(lambda: tenant.create_operand(leaky, "closed", adopt=True))
    tenant.patch("Operand", "running", hello.namespace, {"spec": {"values": {"extra": "other"}}})
    operator.start()
    refused(tenant.create_operand, leaky, "late", adopt=True)
    running.wait("Ready", False, "OwnershipConflict", "was not in force")
    cluster.delete("ConfigMap", "running", hello.namespace)
    eventually(lambda: running.object("ConfigMap"))  # what it runs is still repaired

    operator.restart()  # the note outlasts the process
    hello.reconcile()
    asked = hello.wait("Ready", False, "OwnershipConflict", "was not in force")
    assert all(is_untouched() for is_untouched in untouched)
    confirm(editor, hello, asked)

    cluster.patch("ValidatingAdmissionPolicyBinding", "outlast-adopt", None, {"spec": {"validationActions": ["Warn"]}})
    eventually(
        lambda: (
            cluster.get("ValidatingAdmissionPolicyBinding", "outlast-adopt")["spec"]["validationActions"] == ["Deny"]
        )
    )


@pytest.mark.exclusive
def test_an_operator_that_may_not_make_the_policy_adopts_nothing(cluster, operator, tenant, leaky, plant):
    is_untouched, kind = plant("hello"), "validatingadmissionpolicybindings"
    rules = cluster.get("ClusterRole", "outlast-operator")["rules"]
    fewer = [{**rule, "resources": [each for each in rule["resources"] if each != kind]} for rule in rules]
    operator.stop()
    cluster.patch("ClusterRole", "outlast-operator", None, {"rules": fewer})
    cluster.delete(kind, "outlast-adopt")
    operator.start()
    hello = eventually(lambda: tenant.create_operand(leaky, adopt=True))
    hello.wait("Ready", False, "OwnershipConflict", "cannot check anyone's right to adopt")
    cluster.patch("ClusterRole", "outlast-operator", None, {"rules": rules})
    hello.wait("Ready", False, "OwnershipConflict", "was not in force")
    assert is_untouched()
