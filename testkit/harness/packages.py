"""Looking at OperandPackages, and asking their admission policies."""

from dataclasses import dataclass

from testkit.clusters.client import ApiError, Client, Object

ADMISSION = ("validatingadmissionpolicies", "validatingadmissionpolicybindings")
CATALOG = ("operandpackages", *ADMISSION)  # what the operator writes for each package, whatever its Operands do


def listed(cluster: Client, package: str) -> Object | None:
    """The OperandPackage, once its policies are written."""
    found = cluster.get("OperandPackage", package)
    return found if found and found["status"]["observedGeneration"] == found["metadata"]["generation"] else None


def is_catalog_current(cluster: Client) -> bool:
    """Whether the OperandPackages list exactly the templates that there are."""
    published = {(each["spec"]["package"], each["spec"]["version"]) for each in cluster.list("OperandTemplate")}
    packages = cluster.list("OperandPackage")
    shown = {(each["metadata"]["name"], entry["version"]) for each in packages for entry in each["spec"]["versions"]}
    return shown == published and all(listed(cluster, each["metadata"]["name"]) for each in packages)


def admission_objects(cluster: Client, package: str | None = None) -> list[Object]:
    selector = f"outlast.dev/package={package}" if package else "outlast.dev/component=admission"
    return [each for kind in ADMISSION for each in cluster.list(kind, labels=selector)]


@dataclass(frozen=True)
class Answer:
    warnings: str = ""
    refusal: str = ""

    def __bool__(self) -> bool:
        return bool(self.warnings or self.refusal)


def ask(cluster: Client, namespace: str, spec: Object, metadata: Object | None = None) -> Answer:
    """What the API server says to a new Operand, in a dry run."""
    body = {"apiVersion": "outlast.dev/v1alpha1", "kind": "Operand", "metadata": {"name": "dry", **(metadata or {})}}
    try:
        warnings = cluster.warnings("POST", cluster.path("Operand", None, namespace), {**body, "spec": spec})
    except ApiError as error:
        return Answer(refusal=error.message)
    return Answer("\n".join(warnings))
