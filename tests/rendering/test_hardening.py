import copy

import pytest

from outlast.api import labels
from outlast.api.objects import Key, Ref, ref_of
from outlast.api.operand import OperandSpec
from outlast.rendering.hardening.checksums import external_config, pod_digest, stamp_checksums
from outlast.rendering.hardening.harden import harden
from outlast.rendering.hardening.traces import as_first_stored, was_hardened


def make(api_version, kind, name="web", annotations=None, **fields):
    metadata = {"name": name, "namespace": "team", "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def workload(kind="Deployment", name="web", annotations=None, **pod):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main"}], **pod}}
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    return make("batch/v1" if kind == "Job" else "apps/v1", kind, name, annotations, spec=spec)


SERVICE = make("v1", "Service", spec={"selector": {"app": "web"}})


def hardened(*objects, spared=(), **spec):
    before = copy.deepcopy(objects)
    operand = OperandSpec.model_validate({"package": "app", **spec})
    result = harden(list(objects), Key("team", "hello"), operand, "1.2.0", spared=spared)
    assert objects == before
    return {f"{obj['kind']}/{obj['metadata']['name']}": obj for obj in result}


def pod(obj):
    return obj["spec"]["template"]["spec"]


def test_a_bare_deployment_gets_an_identity_spread_a_budget_and_a_pause():
    found = hardened(workload(annotations={labels.PHASE: "-1"}), SERVICE)
    assert list(found) == ["ServiceAccount/web", "Deployment/web", "PodDisruptionBudget/web", "Service/web"]
    deployment = found["Deployment/web"]
    assert pod(deployment)["serviceAccountName"] == "web"
    assert pod(deployment)["containers"][0]["lifecycle"] == {"preStop": {"sleep": {"seconds": 5}}}
    assert [(c["topologyKey"], c["whenUnsatisfiable"]) for c in pod(deployment)["topologySpreadConstraints"]] == [
        ("kubernetes.io/hostname", "ScheduleAnyway"),
        ("topology.kubernetes.io/zone", "ScheduleAnyway"),
    ]
    assert found["PodDisruptionBudget/web"]["spec"] == {
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": {"app": "web"}},
    }
    assert [name for name, obj in found.items() if "finalizers" in obj["metadata"]] == ["Deployment/web"]
    assert all(obj["metadata"]["labels"] == labels.owner_labels("team", "hello") for obj in found.values())
    assert deployment["spec"]["template"]["metadata"] == {"labels": {"app": "web"}}


def test_what_the_author_wrote_is_left_alone():
    own = workload(
        serviceAccountName="mine",
        affinity={"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{}]}},
        containers=[{"lifecycle": {"preStop": {"exec": {}}}}],
    )
    found = hardened(own, SERVICE, make("policy/v1", "PodDisruptionBudget", "own", spec={"selector": {}}))
    assert set(found) == {"Deployment/web", "Service/web", "PodDisruptionBudget/own"}
    assert found["Deployment/web"]["spec"] == own["spec"]


def test_availability_can_be_turned_off():
    found = hardened(workload(), SERVICE, availability={"spread": False, "disruptionBudget": False, "preStopSleep": 0})
    assert set(found) == {"Deployment/web", "Service/web", "ServiceAccount/web"}
    assert pod(found["Deployment/web"]) == {"containers": [{"name": "main"}], "serviceAccountName": "web"}


def test_an_adopted_workload_keeps_its_pod_template():
    found = hardened(workload(), SERVICE, spared={ref_of(workload())})
    assert found["Deployment/web"]["spec"] == workload()["spec"]
    assert set(found) == {"Deployment/web", "Service/web", "PodDisruptionBudget/web"}


def test_no_two_workloads_share_an_added_account_nor_take_the_authors():
    found = hardened(
        workload("Job"), workload(), workload("DaemonSet"), workload(name="default"), make("v1", "ServiceAccount")
    )
    accounts = [pod(obj)["serviceAccountName"] for obj in found.values() if "template" in obj.get("spec", {})]
    assert accounts == ["web-job", "web-deployment", "web-daemonset", "default-deployment"]


def test_a_budget_never_selects_the_pods_of_another_workload():
    assert not [name for name in hardened(workload(), workload(name="twin")) if "Budget" in name]
    assert not [name for name in hardened(workload("DaemonSet")) if "Budget" in name]
    selector = hardened(workload(), workload("Job"))["PodDisruptionBudget/web"]["spec"]["selector"]
    assert selector["matchExpressions"] == [{"key": "pod-template-hash", "operator": "Exists"}]


@pytest.mark.parametrize(("grace", "wanted", "pause", "after"), [(4, 5, 2, 4), (0, 5, None, 0), (None, 60, 60, 90)])
def test_the_pause_fits_in_the_grace_period(grace, wanted, pause, after):
    authored = workload(**{} if grace is None else {"terminationGracePeriodSeconds": grace})
    found = pod(hardened(authored, SERVICE, availability={"preStopSleep": wanted})["Deployment/web"])
    assert found["containers"][0].get("lifecycle") == (pause and {"preStop": {"sleep": {"seconds": pause}}})
    assert found["terminationGracePeriodSeconds"] == after


def test_pods_behind_no_service_do_not_pause():
    assert "lifecycle" not in pod(hardened(workload())["Deployment/web"])["containers"][0]


def test_a_webhook_comes_last_and_exempts_its_own_namespace_and_outlasts():
    webhook = {"clientConfig": {"service": {"namespace": "hooks"}}, "namespaceSelector": {"matchLabels": {"a": "b"}}}
    configuration = make("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", webhooks=[webhook])
    *_, last = hardened(configuration, workload()).values()
    term = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["hooks", "outlast-state", "team"]}
    assert last["webhooks"][0]["namespaceSelector"] == {"matchLabels": {"a": "b"}, "matchExpressions": [term]}


@pytest.mark.parametrize(
    ("group", "operation", "more", "exempt"),
    [
        ("a.org", "CREATE", [], None),
        ("a.org", "DELETE", [], ["hooks", "outlast-state"]),
        ("", "CREATE", [], ["hooks", "outlast-state"]),
        ("a.org", "CREATE", [make("a.org/v1", "Pool")], ["hooks", "outlast-state"]),
    ],
)
def test_a_webhook_is_exempted_only_where_it_could_block_the_operand(group, operation, more, exempt):
    rules = [{"apiGroups": [group], "operations": [operation]}]
    webhook = {"clientConfig": {"service": {"namespace": "hooks"}}, "rules": rules}
    configuration = make("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", webhooks=[webhook])
    crd = make("apiextensions.k8s.io/v1", "CustomResourceDefinition", spec={"group": "a.org"})
    *_, last = hardened(configuration, crd, *more).values()
    selector = last["webhooks"][0].get("namespaceSelector")
    assert (selector and selector["matchExpressions"][0]["values"]) == exempt


def test_approved_csvs_force_manual_approval():
    subscription = make("operators.coreos.com/v1alpha1", "Subscription", spec={"installPlanApproval": "Automatic"})
    assert hardened(subscription)["Subscription/web"]["spec"]["installPlanApproval"] == "Automatic"
    assert hardened(subscription, approvedCSVs=["a"])["Subscription/web"]["spec"]["installPlanApproval"] == "Manual"


def test_a_generated_secret_is_kept_exactly_when_data_is():
    secret, stateful = make("v1", "Secret", annotations={labels.GENERATED: "{}"}), workload("StatefulSet")
    stateful["spec"]["volumeClaimTemplates"] = [{}]

    def kept(*objects):
        return {
            name for name, o in hardened(*objects).items() if o["metadata"]["annotations"].get(labels.KEEP) == "true"
        }

    assert kept(secret, make("v1", "Secret", "plain"), make("v1", "PersistentVolumeClaim")) == {
        "Secret/web",
        "PersistentVolumeClaim/web",
    }
    assert kept(secret, stateful) == {"Secret/web"}
    assert kept(secret, make("v1", "PersistentVolumeClaim", annotations={labels.KEEP: "false"})) == set()


USES = [
    {"volumes": [{"secret": {"secretName": "s"}}]},
    {"volumes": [{"projected": {"sources": [{"secret": {"name": "s"}}]}}]},
    {"containers": [{"envFrom": [{"secretRef": {"name": "s"}}]}]},
    {"initContainers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "s"}}}]}]},
]


@pytest.mark.parametrize("use", USES)
def test_pods_roll_when_the_configuration_that_they_use_changes(use):
    def objects(used, unused):
        return [
            workload(**use),
            make("v1", "Secret", "s", data={"k": used}),
            make("v1", "ConfigMap", "s", data={"k": unused}),
        ]

    for measure in (lambda o: stamp_checksums(o, {})[0], lambda o: pod_digest(o[0], o)):
        assert measure(objects("a", "a")) == measure(objects("a", "b")) != measure(objects("b", "a"))
    assert external_config(objects("a", "a")) == set()


def test_a_watched_secret_counts_while_it_is_watched():
    ref, plain = Ref("", "Secret", "team", "s"), [workload(**USES[0])]
    assert external_config(plain) == {ref}
    stamped = stamp_checksums(plain, {ref.id: "1"})
    assert plain != stamped == stamp_checksums(stamped, {ref.id: "1"}) != stamp_checksums(stamped, {ref.id: "2"})
    assert stamp_checksums(stamped, {}) == plain
    assert stamp_checksums(plain, {ref.id: "1"}, spared={ref_of(plain[0])}) == plain


def test_jobs_and_workloads_that_reload_get_no_checksum():
    objects = [workload("Job", **USES[0]), workload(annotations={labels.RESTART_ON_CHANGE: "false"}, **USES[0])]
    assert stamp_checksums(objects, {"/Secret/team/s": "1"}) == objects


def test_only_a_workload_with_every_addition_or_a_checksum_counts_as_hardened_before():
    authored = workload()
    full = hardened(authored, SERVICE)["Deployment/web"]
    with_checksum = workload()
    with_checksum["spec"]["template"]["metadata"]["annotations"] = {labels.CHECKSUM: "1"}
    lives = (full, with_checksum, authored, workload(serviceAccountName="web"))
    assert [was_hardened(authored, full, live) for live in lives] == [True, True, False, False]
    assert not was_hardened(full, full, full)  # its author wrote all of that


def test_match_label_keys_are_left_out_only_of_the_added_term_and_only_where_they_were_dropped():
    def term(obj):
        return pod(obj)["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"][0]

    desired, on_1_30 = (hardened(workload())["Deployment/web"] for _ in range(2))
    del term(on_1_30)["podAffinityTerm"]["matchLabelKeys"]
    assert as_first_stored(desired, on_1_30) == on_1_30 != desired
    assert as_first_stored(desired, desired) == as_first_stored(desired, workload()) == desired
    term(desired)["weight"] = term(on_1_30)["weight"] = 50
    assert as_first_stored(desired, on_1_30) == desired
