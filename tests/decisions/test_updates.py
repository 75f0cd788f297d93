"""The decisions behind an update that need no API server. tests/cluster/upgrades tries the whole on a real one."""

import pytest

from outlast.decisions.updates import extras, places, replacement, rivals, twins
from outlast.decisions.updates.extras import Extra
from outlast.decisions.updates.installers import installers
from tests.cluster.upgrades import builders as b


def managed(manifest, **field_sets):
    entries = [
        {"manager": name.replace("_", "-"), "operation": "Update", "fieldsV1": node}
        for name, node in field_sets.items()
    ]
    return {**manifest, "metadata": {**manifest["metadata"], "managedFields": entries}}


LABEL = {"f:metadata": {"f:labels": {"f:app.kubernetes.io/name": {}}}}
KEY = {"f:data": {"f:a": {}}}
NOTE = {"f:metadata": {"f:labels": {"f:theirs": {}}, "f:annotations": {"f:note": {}}}}


@pytest.mark.parametrize(
    ("field_sets", "expected"),
    [
        ({"pulumi": LABEL | KEY, "reloader": NOTE}, {"pulumi"}),
        ({"pulumi": LABEL | KEY, "syncer": KEY, "kubectl_label": NOTE}, {"pulumi", "kubectl-label"}),
        ({"helm": LABEL, "syncer": KEY}, {"helm"}),
        ({"reloader": NOTE}, set()),
        ({"kube_controller_manager": KEY}, set()),
    ],
)
def test_the_installer_is_a_known_tool_or_else_whoever_owns_most_of_what_is_rendered(field_sets, expected):
    desired = b.config_map(data={"a": "1"})
    assert installers(desired, managed(desired, **field_sets)) == expected


def test_what_is_nearest_to_a_refused_field_is_suspected_first():
    near, beside, far, unrelated = (
        places.of_fields(*path.split("."))
        for path in ("spec.strategy.rollingUpdate", "spec.strategy.other", "spec.paused", "metadata.labels.a")
    )
    candidates = [Extra(place, False) for place in (unrelated, far, beside, near)]
    circles = extras.suspects(candidates, ["spec.strategy[0].rollingUpdate"])
    assert circles == [[near], [beside, near], [far, beside, near]]


@pytest.mark.parametrize("length", [1, 44, 45, 52, 63, 253])
def test_a_twins_name_is_within_every_limit_that_the_real_one_is(length):
    twin = twins.name_for("a" * length)
    assert twin != "a" * length and len(twin) <= max(length, 52)


def test_a_twin_asks_for_a_node_port_only_if_the_live_service_does_not_hold_it():
    wanted = b.service(clusterIP="None", ports=[b.port(nodePort=30001), b.port(81, "admin", nodePort=30002)])
    live = b.service(clusterIP="None", ports=[b.port(nodePort=30001)])
    spec = twins.twin_of(wanted, live)["spec"]
    assert (spec["clusterIP"], rivals.node_ports({"spec": spec})) == ("None", [None, 30002])


HOST_PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}
MOUNT = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "NAME"}}]}


@pytest.mark.parametrize(
    ("make", "claim", "expected"),
    [
        (lambda name: b.service(name, clusterIP="10.0.0.9"), None, ["the address 10.0.0.9"]),
        (lambda name: b.service(name, clusterIP="None"), None, []),
        (lambda name: b.daemon_set(name=name, main=HOST_PORT), None, ["host port 80/TCP"]),
        (lambda name: b.deployment(name=name, main=HOST_PORT), None, []),
        (lambda name: b.deployment(name=name, pod=MOUNT), b.claim(), ["PersistentVolumeClaim NAME"]),
        (lambda name: b.deployment(name=name, pod=MOUNT), b.claim(accessModes=["ReadWriteMany"]), []),
    ],
)
def test_two_objects_are_rivals_only_for_what_cannot_be_shared(make, claim, expected):
    rendered = [claim] if claim else []
    assert rivals.contested(make("new"), make("old"), rendered) == expected
    assert rivals.contested(make("same"), make("same"), rendered) == []


def test_a_manifest_that_is_just_wrong_displaces_nothing():
    kind = ("networking.k8s.io", "Ingress")
    assert rivals.is_about_a_rival(kind, 'host "a" and path "/" is already defined in ingress team/old')
    assert not rivals.is_about_a_rival(kind, "spec.rules[0].http.paths[0].pathType: Required value")


def pod(ordinal, *claims, ready=True, subdomain="NAME"):
    name = f"NAME-{ordinal}"
    volumes = [{"name": claim, "persistentVolumeClaim": {"claimName": f"{claim}-{name}"}} for claim in claims]
    status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
    return {"metadata": {"name": name}, "spec": {"volumes": volumes, "subdomain": subdomain}, "status": status}


@pytest.mark.parametrize(
    ("pods", "spec", "status", "expected"),
    [
        ([pod(10), pod(2)], {}, {}, "NAME-2"),
        ([pod(0, "data"), pod(1)], {}, {}, "NAME-1"),
        ([pod(0, "data", ready=False), pod(1)], {}, {}, None),
        ([pod(1)], {}, {}, None),
        ([pod(0, ready=False), pod(1)], {}, {"availableReplicas": 1}, "NAME-0"),
        ([pod(0, "data"), pod(1)], {}, {"availableReplicas": 1}, None),
        ([pod(0), pod(1)], {}, {"observedGeneration": 0}, None),
        ([pod(0), pod(1)], {"updateStrategy": {"type": "OnDelete"}}, {}, None),
        ([pod(0, "data"), pod(1, "data")], {}, {}, None),
        ([pod(n, "data", subdomain="old") for n in (0, 1)], {}, {}, "NAME-0"),
        ([pod(n, "data", subdomain="old") for n in (0, 1)], {}, {"updatedReplicas": 1}, None),
    ],
)
def test_a_replaced_stateful_sets_pods_go_one_at_a_time_from_the_lowest(pods, spec, status, expected):
    stateful_set = b.stateful_set(replicas=2, volumeClaimTemplates=[b.claim_template("data")], **spec)
    stateful_set["metadata"]["generation"] = 1
    stateful_set["status"] = {"observedGeneration": 1, "availableReplicas": 2, "updatedReplicas": 2, **status}
    chosen = replacement.next_to_go(stateful_set, pods)
    assert (chosen and chosen["metadata"]["name"]) == expected
