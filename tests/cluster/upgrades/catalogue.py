"""Changes that real releases make, each as the manifests before it and after it.

They follow the places where Kubernetes defaults one field from another, keeps a field that an update leaves out, allows
only one of several fields, or forbids a change; and the reports of users whose upgrades failed at those places.
"""

from dataclasses import dataclass

from tests.cluster.upgrades import builders as b
from tests.cluster.upgrades.builders import REPLACE, daemon_set, deployment, port, service, stateful_set

ANNOTATE = 'annotate it outlast.dev/replace: "true"'
NEVER = "never replaced"


@dataclass(frozen=True)
class Change:
    name: str
    before: dict | list
    after: dict | list
    replaces: bool = False  # an object has to be deleted and made again
    rolls: bool = False  # the pods have to be replaced, although their template stays as it is
    refused: tuple[str, ...] = ()  # Kubernetes cannot do it, and the Operand's message has these words
    refused_back: tuple[str, ...] = ()  # the same, for the way back
    runs_once: bool = False  # it is a Job, which does not run again on the way back
    adopts_after: bool = True  # what another tool installed from `before` can be adopted straight into `after`


def _workloads():
    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2}}
    field = {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    one, two = {"name": "A", "value": "1"}, {"name": "B", "value": "$(A)"}
    first, second = ({"name": name, "image": "example.org/init:1"} for name in ("first", "second"))
    tier = {**b.APP, "tier": "web"}

    def main(name, before, after):
        return Change(name, deployment(main=before), deployment(main=after))

    def pod(name, before, after, **expected):
        return Change(name, deployment(pod=before), deployment(pod=after), **expected)

    def volume(**source):
        return {"volumes": [{"name": "data", **source}]}

    return [
        Change("recreate", deployment(), deployment(strategy={"type": "Recreate"})),
        Change("recreate-from-surge", deployment(strategy=rolling), deployment(strategy={"type": "Recreate"})),
        Change("recreate-from-empty", deployment(strategy={}), deployment(strategy={"type": "Recreate"})),
        main("tag-pinned", {"image": "example.org/app:latest"}, {"image": "example.org/app:2"}),
        main("pull-policy-dropped", {"imagePullPolicy": "Never"}, {}),
        main("probe-handler", *({"livenessProbe": {how: {"port": 80}}} for how in ("httpGet", "tcpSocket"))),
        main("env-from-field", {"env": [one]}, {"env": [{"name": "A", **field}]}),
        main("env-reordered", {"env": [two, one]}, {"env": [one, two]}),
        main("container-renamed", {}, {"name": "app"}),
        main("container-port", *({"ports": [{"name": "http", "containerPort": n}]} for n in (80, 8080))),
        main("limits-dropped", {"resources": {"limits": {"cpu": "1"}}}, {"resources": {}}),
        pod("volume-source", volume(emptyDir={}), volume(configMap={"name": "other"})),
        pod("volume-source-defaulted", volume(), volume(secret={"secretName": "other"})),
        pod("init-reordered", {"initContainers": [first, second]}, {"initContainers": [second, first]}),
        pod("host-network", {}, {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}),
        pod("node-selector", *({"nodeSelector": {key: "x"}} for key in ("disk", "pool"))),
        # Adoption would spare these pods the ServiceAccount that a first install adds.
        pod("account-dropped", {}, {"serviceAccountName": None}, adopts_after=False),
        Change(
            "account-by-old-name",
            [b.account(), deployment(pod={"serviceAccountName": None, "serviceAccount": "default"})],
            [b.account(), deployment(pod={"serviceAccountName": None, "serviceAccount": "NAME"})],
        ),
        Change("selector", deployment(), deployment(select=tier), refused=("spec.selector", ANNOTATE)),
        Change(
            "selector-replaced",
            deployment(annotations=REPLACE),
            deployment(annotations=REPLACE, select=tier),
            replaces=True,
        ),
        Change(
            "selector-within-labels",
            deployment(annotations=REPLACE, select=tier),
            deployment(annotations=REPLACE, labels=tier),
            replaces=True,
        ),
        Change("daemons-on-delete", daemon_set(), daemon_set(updateStrategy={"type": "OnDelete"})),
        Change("kind-changed", deployment(), daemon_set(), rolls=True),
    ]


def _scaling():
    def cpu(percent):
        target = {"type": "Utilization", "averageUtilization": percent}
        return [{"type": "Resource", "resource": {"name": "cpu", "target": target}}]

    slow = {"scaleDown": {"stabilizationWindowSeconds": 600}}
    return [
        Change("autoscaled", deployment(replicas=3), [deployment(), b.autoscaler(minReplicas=3)]),
        Change("autoscaled-up", deployment(replicas=1), [deployment(replicas=1), b.autoscaler(minReplicas=2)]),
        Change(
            "autoscaled-set",
            stateful_set(replicas=2),
            [stateful_set(), b.autoscaler(kind="StatefulSet", minReplicas=2)],
        ),
        Change("autoscaler-renamed", [deployment(), b.autoscaler()], [deployment(), b.autoscaler("NAME-new")]),
        Change(
            "autoscaler-v2",
            b.autoscaler(version="v1", targetCPUUtilizationPercentage=50),
            b.autoscaler(metrics=cpu(60)),
        ),
        Change("autoscaler-behaviour", b.autoscaler(metrics=cpu(60), behavior=slow), b.autoscaler()),
        Change("budget-choice", b.budget(minAvailable=1), b.budget(maxUnavailable=1)),
        Change("budget-authored", deployment(replicas=2), [deployment(replicas=2), b.budget(minAvailable=1)]),
    ]


def _storage():
    def keeping(*claims, **fields):
        mounts = [{"name": claim["metadata"]["name"], "mountPath": f"/{claim['metadata']['name']}"} for claim in claims]
        return stateful_set(replicas=2, volumeClaimTemplates=list(claims), main={"volumeMounts": mounts}, **fields)

    data, logs = b.claim_template("data"), b.claim_template("logs")
    partition = {"rollingUpdate": {"partition": 1}}
    retention = {"whenScaled": "Delete"}
    growing = {"storageClassName": "growing-TOKEN"}
    return [
        Change("on-delete", stateful_set(), stateful_set(updateStrategy={"type": "OnDelete"})),
        Change("partition-dropped", stateful_set(updateStrategy=partition), stateful_set()),
        Change("retention", stateful_set(), stateful_set(persistentVolumeClaimRetentionPolicy=retention)),
        Change(
            "parallel",
            stateful_set(),
            stateful_set(podManagementPolicy="Parallel"),
            refused=("spec.podManagementPolicy cannot change", ANNOTATE),
        ),
        Change(
            "claim-template-grown",
            keeping(data),
            keeping(b.claim_template("data", size="2Gi")),
            refused=("spec.volumeClaimTemplates cannot change", ANNOTATE),
        ),
        Change(
            "claim-template-added",
            keeping(data),
            keeping(data, logs, annotations=REPLACE),
            replaces=True,
        ),
        Change(
            "governing-service",
            stateful_set(replicas=2),
            stateful_set(replicas=2, annotations=REPLACE, serviceName="NAME-headless"),
            replaces=True,
            rolls=True,
        ),
        Change(
            "claim-grown",
            b.claim(size="2Gi", **growing),
            b.claim(size="3Gi", **growing),
            refused_back=("spec.resources.requests.storage", NEVER),
        ),
        Change("claim-class", b.claim(storageClassName="a"), b.claim(), refused=("spec.storageClassName", NEVER)),
        Change("claim-modes", b.claim(), b.claim(accessModes=["ReadWriteMany"]), refused=("spec.accessModes", NEVER)),
        Change("claim-mode-spelled-out", b.claim(), b.claim(volumeMode="Filesystem")),
    ]


def _services():
    def ports(name, before, after):
        return Change(name, service(ports=before), service(ports=after))

    local = {"type": "LoadBalancer", "externalTrafficPolicy": "Local"}
    sticky = {"sessionAffinity": "ClientIP", "sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 60}}}
    headless, exposed = {"clusterIP": "None"}, b.node_port_service
    return [
        ports("port-renumbered", [port(80)], [port(8080)]),
        ports("port-named", [port(name=None)], [port(), port(9090, "metrics")]),
        ports("ports-swapped", [port(80), port(81, "admin")], [port(81), port(80, "admin")]),
        ports("target-port-dropped", [port(targetPort="web")], [port()]),
        ports("udp-added", [port(53, "tcp")], [port(53, "udp", protocol="UDP"), port(53, "tcp")]),
        Change("node-port", service(), service(type="NodePort")),
        Change("load-balancer", service(), service(**local)),
        Change("balancer-to-node-port", service(**local), service(type="NodePort")),
        Change(
            "no-node-ports",
            service(type="LoadBalancer"),
            service(type="LoadBalancer", allocateLoadBalancerNodePorts=False),
        ),
        Change("external-name", service(), service(type="ExternalName", externalName="example.org", selector=None)),
        Change(
            "node-port-name-reused",
            service(type="NodePort"),
            service(type="NodePort", ports=[port(8080), port(80, "legacy")]),
        ),
        Change("balancer-ranges", service(type="LoadBalancer", loadBalancerSourceRanges=["10.0.0.0/8"]), service()),
        Change("affinity", service(), service(**sticky)),
        Change("dual-stack", service(), service(ipFamilyPolicy="PreferDualStack")),
        Change("selector-key", service(), service(selector={"name": "NAME"})),
        Change("empty-address", service(clusterIP=""), service()),
        Change("headless", service(), service(**headless), refused=("spec.clusterIP", ANNOTATE)),
        Change("headless-no-more", service(**headless), service(), refused=("spec.clusterIP", ANNOTATE)),
        Change(
            "headless-replaced", service(annotations=REPLACE, **headless), service(annotations=REPLACE), replaces=True
        ),
        Change(
            "headless-to-node-port",
            service(annotations=REPLACE, **headless),
            service(annotations=REPLACE, type="NodePort"),
            replaces=True,
        ),
        Change(
            "balancer-class",
            service(type="LoadBalancer"),
            service(type="LoadBalancer", loadBalancerClass="example.org/lb"),
            refused=("spec.loadBalancerClass", ANNOTATE),
        ),
        Change("renamed-with-node-port", exposed("NAME", "PORT1"), exposed("NAME-new", "PORT1")),
        Change(
            "node-ports-swapped",
            [exposed("NAME", "PORT1"), exposed("NAME-admin", "PORT2")],
            [exposed("NAME", "PORT2"), exposed("NAME-admin", "PORT1")],
            adopts_after=False,  # a port is taken only from a Service that is the Operand's already
        ),
    ]


def _routing():
    legacy = {"kubernetes.io/ingress.class": "old"}
    by_service = {"service": {"name": "NAME", "port": {"number": 80}}}
    by_resource = {"resource": {"apiGroup": "example.org", "kind": "Bucket", "name": "NAME"}}
    anyone = [{"from": [{"podSelector": {}}]}]
    return [
        Change("class-from-annotation", b.ingress(annotations=legacy), b.ingress(ingressClassName="new")),
        Change("class-dropped", b.ingress(ingressClassName="new"), b.ingress()),
        Change("class-annotation-dropped", b.ingress(annotations=legacy), b.ingress()),
        Change("backend-port-named", b.ingress(), b.ingress(backend_port={"name": "http"})),
        Change("default-backend", b.ingress(defaultBackend=by_service), b.ingress(defaultBackend=by_resource)),
        Change("tls", b.ingress(), b.ingress(tls=[{"secretName": "NAME"}])),
        Change("egress", b.network_policy(ingress=anyone), b.network_policy(ingress=anyone, egress=[{}])),
    ]


def _configuration():
    pair = {"tls.crt": "a", "tls.key": "b"}
    pull = [{"name": "registry"}]
    user = [{"kind": "User", "name": "someone"}]
    return [
        Change("key-dropped", b.config_map(data={"a": "1", "b": "2"}), b.config_map(data={"a": "1"})),
        Change("key-binary", b.config_map(data={"a": "1"}), b.config_map(binaryData={"a": "MQ=="})),
        Change("frozen", b.config_map(data={"a": "1"}, immutable=True), b.config_map(data={"a": "2"}), replaces=True),
        Change("secret-key-renamed", b.secret(stringData={"a": "1"}), b.secret(stringData={"b": "1"})),
        Change("secret-encoded", b.secret(stringData={"a": "1"}), b.secret(data={"a": "Mg=="})),
        Change(
            "secret-type", b.secret(stringData=pair), b.secret(stringData=pair, type="kubernetes.io/tls"), replaces=True
        ),
        Change("pull-secret-dropped", b.account(imagePullSecrets=pull), b.account()),
        Change(
            "pull-secrets-fewer", b.account(imagePullSecrets=[*pull, {"name": "b"}]), b.account(imagePullSecrets=pull)
        ),
        Change("token-mounted", b.account(automountServiceAccountToken=False), b.account()),
        Change("rule-dropped", b.role(rules=[b.rule("pods"), b.rule("secrets")]), b.role(rules=[b.rule("pods")])),
        Change("rules-emptied", b.role(rules=[b.rule("pods")]), b.role(rules=[])),
        Change("subject-kind", b.binding(), b.binding(subjects=user)),
        Change("role-ref", b.binding(), b.binding("ClusterRole"), replaces=True),
    ]


def _jobs():
    indexed = {"completions": 2, "completionMode": "Indexed"}
    return [
        Change("job-image", b.job(), b.job({"image": "example.org/app:2"}), replaces=True, runs_once=True),
        Change("job-indexed", b.job(), b.job(**indexed), replaces=True, runs_once=True),
        Change("cron-policy", b.cron_job(), b.cron_job(concurrencyPolicy="Forbid", timeZone="Etc/UTC")),
        Change("cron-tag-pinned", b.cron_job({"image": "example.org/app"}), b.cron_job()),
    ]


def _cluster_wide():
    crd, version, sprocket = b.crd, b.crd_version, b.sprocket
    text = {"type": "string"}
    fixed = {**text, "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "it is set once"}]}
    aggregated = {"clusterRoleSelectors": [{"matchLabels": {"part-of": "NAME-SPACE"}}]}

    def sprockets(schema, **fields):
        return [crd(version(colour=schema)), sprocket(**fields)]

    def priority(value):
        return b.manifest("scheduling.k8s.io/v1", "PriorityClass", "NAME-SPACE", value=value)

    def storage(**fields):
        return b.manifest("storage.k8s.io/v1", "StorageClass", "NAME-SPACE", provisioner="example.org/csi", **fields)

    return [
        Change("field-added", [crd(), sprocket()], sprockets(text, colour="red")),
        Change("field-renamed", sprockets(text, colour="red"), [crd(version(hue=text)), sprocket(hue="red")]),
        Change(
            "value-added",
            sprockets({**text, "enum": ["a"]}, colour="a"),
            sprockets({**text, "enum": ["b"]}, colour="b"),
        ),
        Change("default-changed", sprockets({**text, "default": "a"}, colour="c"), sprockets({**text, "default": "b"})),
        Change(
            "set-once", sprockets(fixed, colour="a"), sprockets(fixed, colour="b"), refused=("spec.colour", ANNOTATE)
        ),
        Change(
            "set-once-replaced",
            sprockets(fixed, annotations=REPLACE, colour="a"),
            sprockets(fixed, annotations=REPLACE, colour="b"),
            replaces=True,
        ),
        Change(
            "version-added",
            [crd(), sprocket()],
            [crd(version(storage=False), version("v2")), sprocket("v2")],
            refused_back=("status.storedVersions", "migrate"),
        ),
        Change("short-name", crd(), crd(shortNames=["wd"])),
        Change("scope", crd(), crd(scope="Cluster"), refused=("spec.scope", NEVER)),
        Change(
            "role-aggregated",
            b.role("ClusterRole", "NAME-SPACE", rules=[b.rule("pods")]),
            b.role("ClusterRole", "NAME-SPACE", aggregationRule=aggregated),
        ),
        Change("priority", priority(1), priority(2), replaces=True),
        Change("storage-class", storage(), storage(reclaimPolicy="Retain"), replaces=True),
    ]


CATALOGUE = {
    "workloads": _workloads(),
    "scaling": _scaling(),
    "storage": _storage(),
    "services": _services(),
    "routing": _routing(),
    "configuration": _configuration(),
    "jobs": _jobs(),
    "cluster-wide": _cluster_wide(),
}
