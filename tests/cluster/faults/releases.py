"""Three releases of the sample application, with everything that a fault could leak, lose or do twice."""

from testkit.harness.handles import Operand, Template
from testkit.sample import ACCOUNT, PASSWORD, READS_CONFIG, SERVICE, config, job, workload
from testkit.sample_chart import app_chart

_CLUSTER_ROLE = """---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "{{ operand.namespace }}"}
rules: []
"""
_AS_ITSELF = "serviceAccountName: app"
FIRST, SECOND, BROKEN = "1.0.0", "2.0.0", "3.0.0"


def publish_app(publish, more: str = "") -> Template:
    """FIRST, SECOND with a new image and migration, and BROKEN, whose pods crash."""

    def manifests(image: str, migration: str) -> str:
        return (
            PASSWORD
            + config(data='{release: "{{ template.version }}"}')
            + config("only-in-{{ template.version }}")
            + ACCOUNT
            + _CLUSTER_ROLE
            + SERVICE
            + workload(image=image, replicas=1, pod=_AS_ITSELF, container=READS_CONFIG)
            + job(image=migration, pod=_AS_ITSELF)
            + job("farewell", "farewell", "{outlast.dev/hook: teardown}", pod=_AS_ITSELF)
            + more
        )

    first = publish(manifests("app-1", "migrate-1"), FIRST, clusterScoped=True, allowedNamespaces=["*"])
    first.release(SECOND, manifests("app-2", "migrate-2"))
    first.release(BROKEN, manifests("app-crash", "migrate-2"))
    return first


def publish_chart(publish) -> Template:
    """The same three as a chart with hooks. In BROKEN, the hook that runs before the upgrade crashes."""

    def release(version: str, image: str, migration: str, package: str | None = None) -> Template:
        packed = app_chart(version, image, migration, more=config(f"only-in-{version}"))
        return publish(None, version, package, chart=packed)

    first = release(FIRST, "app-1", "migrate-1")
    release(SECOND, "app-2", "migrate-2", first.package)
    release(BROKEN, "app-3", "migrate-crash", first.package)
    return first


def install(cluster, package: str, namespace: str, **spec) -> Operand:
    return Operand.create(
        cluster, {"name": "app", "namespace": namespace}, {"package": package, "version": FIRST, **spec}
    )
