"""A namespace that has lost a template is granted nothing by what was recorded of it."""

import asyncio

import pytest

from outlast.api import labels
from outlast.api.errors import Refused
from outlast.api.objects import Ref
from outlast.api.operand import Drift
from outlast.api.record import Record, Revision
from outlast.api.rules import ConditionRule
from outlast.decisions.grants import is_revoked, may_write, with_revocations
from outlast.decisions.health.last_words import keys_given
from outlast.decisions.health.sights import Sights
from outlast.decisions.operand import actions
from outlast.decisions.operand.rebuilding import rebuilt
from outlast.decisions.operand.revisions import begin
from outlast.decisions.tolerance import tolerated
from outlast.decisions.versions import Package, Release
from outlast.lifecycle import apply
from outlast.lifecycle.objects import recreate
from outlast.lifecycle.objects.outcome import Outcome
from outlast.lifecycle.site import Site
from tests.decisions.operand import test_setbacks
from tests.decisions.operand.test_second_routes import running

RBAC = "rbac.authorization.k8s.io/v1"


def manifest(kind, api_version="v1", namespace="a", annotations=None, **body):
    metadata = {"name": "x", "annotations": annotations or {}, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def workload(container=None, **pod):
    return manifest("Deployment", "apps/v1", spec={"template": {"spec": {"containers": [container or {}], **pod}}})


def release(allowed, content="own", version="1.0.0", privileged=True):
    return Release("app", version, allowed, privileged, offered=True, content=content)


BINDING = manifest("ClusterRoleBinding", RBAC, namespace=None)
OURS, THEIRS = ("a",), ("b",)


@pytest.mark.parametrize(
    ("published", "departed", "was", "expected"),
    [
        pytest.param([release(OURS)], None, True, False, id="allowed again"),
        pytest.param([release(THEIRS)], None, False, True, id="revoked"),
        pytest.param([], None, False, False, id="merely missing"),
        pytest.param([], release(OURS), False, False, id="deleted while allowed"),
        pytest.param([], None, True, True, id="revoked, then deleted"),
        pytest.param([], release(THEIRS), False, True, id="revoked and deleted between two passes"),
        pytest.param([release(OURS, "other")], None, True, True, id="replaced by one that is allowed"),
        pytest.param([release(THEIRS), release(OURS, "other")], None, False, True, id="beside an allowed namesake"),
        pytest.param([release(OURS, "other", "2.0.0")], None, False, False, id="missing, and a newer is allowed"),
        pytest.param([release(THEIRS, "other", "2.0.0")], None, False, True, id="missing, and no other is allowed"),
    ],
)
def test_only_its_own_template_gives_a_revision_its_rights_back(published, departed, was, expected):
    revision = Revision(version="1.0.0", template="own", objects=[], revoked=was)
    assert is_revoked(revision, "a", Package("app", published), departed) is expected


@pytest.mark.parametrize(
    ("found", "published", "expected"),
    [
        (BINDING, [release(OURS)], False),
        (BINDING, [release(None, privileged=False)], True),
        (BINDING, [], True),
        (workload(), [], False),
        (workload(), [release(THEIRS)], True),
    ],
)
def test_a_rebuilt_revision_reaches_outside_only_under_a_privileged_template(found, published, expected):
    revision = Revision(version="1.0.0", objects=[found])
    assert is_revoked(revision, "a", Package("app", published), None) is expected


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        (manifest("ConfigMap"), True),
        (manifest("Secret"), True),
        (manifest("ServiceAccount", annotations={"outlast.dev/version": "1.0.0"}), True),
        (workload(serviceAccountName="x"), True),
        (workload({"securityContext": {"capabilities": {"add": ["NET_BIND_SERVICE"]}}}), True),
        (workload({"ports": [{"containerPort": 80}]}, volumes=[{"name": "v", "emptyDir": {}}, {"name": "w"}]), True),
        (workload(securityContext={"seccompProfile": {"type": "RuntimeDefault"}}), True),
        (manifest("Service", spec={"type": "ClusterIP"}), True),
        (manifest("PersistentVolumeClaim", spec={"dataSourceRef": {"name": "y"}}), True),
        (workload({"ports": [{"containerPort": 80, "hostPort": 80}]}), False),
        (workload(initContainers=[{"ports": [{"hostPort": 80}]}]), False),
        (workload({"securityContext": {"procMount": "Unmasked"}}), False),
        (workload({"securityContext": {"appArmorProfile": {"type": "Unconfined"}}}), False),
        (workload(securityContext={"seccompProfile": {"type": "Unconfined"}}), False),
        (workload(securityContext={"seLinuxOptions": {"type": "spc_t"}}), False),
        (workload(volumes=[{"name": "v", "nfs": {"server": "files"}}]), False),
        (manifest("Service", spec={"externalIPs": ["192.0.2.1"]}), False),
        (manifest("Service", spec={"type": "NodePort"}), False),
        (manifest("Service", spec={"type": "LoadBalancer"}), False),
        (manifest("PersistentVolumeClaim", spec={"volumeName": "of-the-node"}), False),
        (manifest("PersistentVolumeClaim", spec={"dataSourceRef": {"name": "y", "namespace": "b"}}), False),
        (manifest("StatefulSet", "apps/v1", spec={"volumeClaimTemplates": [{"spec": {"volumeName": "v"}}]}), False),
        (BINDING, False),
        (manifest("ConfigMap", namespace="b"), False),
        (manifest("Role", RBAC), False),
        (manifest("RoleBinding", RBAC), False),
        (manifest("NetworkPolicy", "networking.k8s.io/v1"), False),
        (manifest("Widget", "example.org/v1"), False),
        (manifest("Job", "batch/v1"), False),
        (manifest("Secret", type="kubernetes.io/service-account-token"), False),
        (manifest("ServiceAccount", annotations={"eks.amazonaws.com/role-arn": "admin"}), False),
        (workload(serviceAccountName="deployer"), False),
        (workload(hostPID=True), False),
        (workload(volumes=[{"hostPath": {"path": "/"}}]), False),
        (workload({"securityContext": {"privileged": True}}), False),
        (workload({"securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}}), False),
    ],
)
def test_a_revoked_revision_keeps_running_and_is_granted_nothing(obj, expected):
    revision = Revision(version="1.0.0", objects=[obj, manifest("ServiceAccount")])
    assert may_write(revision, obj, "a")
    assert may_write(revision.but(revoked=True), obj, "a") is expected


POD = "/spec/template/spec"


def service(manager, **spec):
    managed = [{"manager": manager, "fieldsV1": {"f:spec": {f"f:{field}": {} for field in spec}}}]
    metadata = workload()["metadata"] | {"managedFields": managed}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


@pytest.mark.parametrize(
    ("live", "path", "honoured"),
    [
        (workload(), "/spec/template", True),
        (workload(hostPID=True), f"{POD}/containers/*/resources", True),
        (workload(hostPID=True), "/spec/template", False),
        (workload(hostPID=True), "/*/*/*/hostPID", False),
        (workload({"securityContext": {"privileged": True}}), f"{POD}/containers/0/securityContext/privileged", False),
        (workload(serviceAccountName="admin"), f"{POD}/serviceAccountName", False),
        (workload({"ports": [{"hostPort": 80}]}), f"{POD}/containers/*/ports", False),
        (workload({"ports": [{"hostPort": 80}]}), f"{POD}/volumes", True),
        (workload(volumes=[{"name": "a", "nfs": {"server": "vault"}}]), f"{POD}/volumes/0", False),
        (workload(volumes=[{"name": "a", "emptyDir": {}}]), f"{POD}/volumes/0", True),
        (service("outlast", externalIPs=["192.0.2.1"]), "/spec/externalIPs", False),
        (service("kubectl-edit", externalIPs=["192.0.2.1"]), "/spec/externalIPs", True),
        (service("outlast", type="LoadBalancer"), "/spec", False),
        (service("outlast", type="ClusterIP"), "/spec", True),
        (BINDING, "/subjects/0", False),
        (BINDING, "/metadata/labels", True),
    ],
)
def test_an_ignored_path_gives_way_where_a_new_manifest_may_take_a_right_away(live, path, honoured):
    drift = Drift.stored({"ignore": [{"kind": live["kind"], "paths": [path]}]})
    revision = Revision(version="1.0.0", objects=[])
    desired = workload() | {"kind": live["kind"], "apiVersion": live["apiVersion"]}
    assert tolerated(drift, revision, desired, live) == drift, "the manifest has not changed"
    desired["metadata"]["annotations"]["outlast.dev/digest"] = "new"
    assert tolerated(drift, revision, desired, live).ignore[0].paths == [path] * honoured


def test_a_revocation_outlasts_the_template_a_restart_and_other_errors():
    model, hello = running()
    model.allow("1.0.0", [])
    model.run()
    model.unpublish("1.0.0")
    model.edit(hello, version="9.x")
    model.restart()
    model.run()
    assert hello.record.current.revoked
    model.publish("1.0.0")
    model.run()
    assert not hello.record.current.revoked


def test_a_forged_status_that_has_the_record_rebuilt_lifts_no_revocation():
    model, hello = running()
    record = hello.record
    found = [obj | {"metadata": obj["metadata"] | {"uid": "1"}} for obj in hello.live.values()]
    for _ in range(2):
        record = rebuilt(record.but(spec={"package": "unknown"}), found, {}, model.now)
    assert not record.current.is_rendered

    def is_revoked_now(record):
        def package_of(name):
            return model.package(name) if name == "app" else Package(name, ())

        return with_revocations(record, package_of, {}).current.revoked

    assert not is_revoked_now(record)
    model.allow("1.0.0", [])
    assert is_revoked_now(Record.model_validate_json(record.model_dump_json(exclude_defaults=True)))


def test_a_failed_move_to_an_allowed_version_does_not_bring_the_old_grants_back():
    model, hello = running()
    model.allow("1.0.0", [])
    hello.actions.clear()
    model.publish("1.1.0", "crash")
    model.run(70)
    walks = [action.revision for action in hello.actions if isinstance(action, actions.Converge)]
    assert {(each.version, each.revoked) for each in walks} == {("1.1.0", False), ("1.0.0", True)}


def test_a_rollback_on_request_waits_for_the_template_to_be_allowed_again():
    model, hello = running()
    model.allow("1.0.0", [])
    model.publish("1.1.0", "new")
    model.run()
    model.roll_back(hello)
    model.run()
    assert "no longer on offer" in hello.record.rollback.refusal
    model.allow("1.0.0", ["*"])
    model.roll_back(hello)
    hello.actions.clear()
    model.run()
    walks = [action.revision for action in hello.actions if isinstance(action, actions.Converge)]
    assert {(each.version, each.revoked) for each in walks} == {("1.0.0", False)}


@pytest.mark.parametrize(("revoked", "written"), [(False, ["x"]), (True, [])])
def test_a_walk_leaves_alone_the_grants_of_the_revision_that_is_being_left(monkeypatch, revoked, written):
    """The verbs that reach the cluster are stand-ins."""
    _, hello = running()
    record, converged = hello.record, []
    previous = record.current.but(objects=[BINDING], revoked=revoked)
    current = record.current.but(objects=[], settled=False)

    async def converge(site, obj, revision, may_repair):
        converged.append(obj["metadata"]["name"])
        return Outcome()

    async def find(site, obj):
        return None

    monkeypatch.setattr(apply, "converge", converge)
    monkeypatch.setattr(Site, "find", find)
    site = Site(record.but(current=current, previous=previous), record.operand_spec, None, None)
    asyncio.run(apply.apply(site, current, None, None))
    assert converged == written


def test_only_a_templates_own_rule_sees_a_secret_in_an_object():
    stated = {"target": {"kind": "ConfigMap"}, "celExpressions": ["true"]}
    trusted, own = (ConditionRule.stored(stated | {"condition": name}) for name in ("Trusted", "Own"))
    obj = manifest("ConfigMap", data={"url": 'db://u:pass"word-1@host', "on": "True"}, status={"ready": "True"})
    current = Revision(version="1.0.0", objects=[], sensitive=['pass"word-1', "True", "x"])
    sights = Sights([trusted], Record(namespace="a", name="x", spec={}, current=current))
    ref = Ref("", "ConfigMap", "a", "x")
    assert sights.of(trusted, ref, obj) == obj
    assert sights.of(own, ref, obj) == obj | {"data": {"url": "db://u:<hidden>@host", "on": "<hidden>"}}


def test_a_pod_is_given_only_the_keys_that_it_names():
    variables = [{"valueFrom": {"secretKeyRef": {"name": name, "key": "user"}}} for name in ("part", "all")]
    container = {"env": [*variables, {"value": "plain"}], "envFrom": [{"secretRef": {"name": "all"}}]}
    volumes = [{"secret": {"secretName": "part", "items": [{"key": "ca"}]}}, {"secret": {"secretName": "whole"}}]
    given = keys_given([{"containers": [container], "volumes": volumes}])
    assert given == {"part": {"user", "ca"}, "all": None, "whole": None}


def partly_rolled_back():
    """It runs 1.0.0, but for a Secret that is still as 1.1.0 made it."""
    model, hello = test_setbacks.running()
    model.refuses = "Secret", Refused("Secret a/s (s.yaml:1): type cannot change")
    model.publish("1.1.0", "crash")
    model.run(120)
    assert hello.record.current.stayed and not hello.record.current.revoked
    return model, hello


def test_a_rollback_that_left_an_object_behind_is_revoked_with_that_objects_template():
    model, hello = partly_rolled_back()
    model.allow("1.1.0", ["b"])
    current = with_revocations(hello.record, model.package, {}).current
    assert (current.version, current.revoked) == ("1.0.0", True)


def test_nobody_returns_to_such_a_revision():
    model, hello = partly_rolled_back()
    partial, model.refuses = hello.record.current.number, None
    model.publish("1.2.0")
    model.run(120)
    model.roll_back(hello, partial)
    model.run()
    assert "left some objects as they were" in hello.record.rollback.refusal


def test_a_rollback_remembers_a_template_whose_revision_was_superseded():
    def of(template, **fields):
        return Revision(version="1.0.0", template=template, inputs=template, objects=[], **fields)

    record = Record(namespace="a", name="x", spec={"package": "app"}, current=of("plain", settled=True))
    for revision in (of("privileged"), of("plain"), of("plain", restored=True)):
        record = begin(record, revision, 0)
    assert [each.template for each in record.current.undoes] == ["privileged"]


def test_a_whole_rollback_is_not_revoked_with_the_template_that_it_left():
    model, hello = running(version="1.x")
    model.publish("1.1.0", "crash")
    model.run(120)
    model.allow("1.1.0", ["b"])
    current = with_revocations(hello.record, model.package, {}).current
    assert (current.restored, current.revoked) == (True, False)


@pytest.mark.parametrize(("digest", "is_carried"), [("same", True), ("later", False)])
def test_a_deleted_workloads_ignored_privilege_is_not_carried_into_a_later_revision(digest, is_carried):
    def stamped(obj, digest):
        obj["metadata"] |= {"annotations": {labels.DIGEST: digest}, "finalizers": [labels.FINALIZER]}
        return obj

    def site(record):
        return Site(record, record.operand_spec, None, None)

    old, wanted = stamped(workload(hostPID=True), "same"), stamped(workload(), digest)
    record, revision = Record(namespace="a", name="x", spec={"package": "app"}), Revision(version="1.0.0", objects=[])
    record = recreate.note_carried(site(record), revision, stamped(workload(), "same"), old, [POD])
    assert (
        "hostPID" in recreate.successor_of(site(record), revision, wanted)["spec"]["template"]["spec"]
    ) is is_carried
    assert recreate.note_carried(site(record), revision, wanted, old, [POD]) is None  # or the pass would never end
