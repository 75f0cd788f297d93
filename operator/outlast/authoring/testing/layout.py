"""Which files of a template's `tests/` folder are tests, and so no part of what is published."""

from outlast.api.errors import InvalidTemplate, OutlastError
from outlast.manifests.files import decode, parse_documents

TESTS = "tests"
SNAPSHOT = ".snap"
SNAPSHOTS = "snapshots"  # a folder within the tests


def holds_data(name: str) -> bool:
    return name.endswith((".yaml", ".yml", ".json"))


def is_test_file(name: str, data: bytes) -> bool:
    """Whether a file holds cases or a snapshot. `name` is its path within the template's folder.

    A case has neither `apiVersion` nor `kind`, so a manifest that is kept in a folder of this name stays a manifest.
    So does a file that cannot be read, which then fails with its line.
    """
    if not name.startswith(f"{TESTS}/") or not holds_data(name):
        return name.startswith(f"{TESTS}/") and name.endswith(SNAPSHOT)
    try:
        documents = parse_documents(decode(data, name), name)
    except OutlastError:
        return False
    cases = [document for document in documents if not document.keys() & {"apiVersion", "kind"}]
    if cases and len(cases) < len(documents):
        raise InvalidTemplate(
            f"{name}:1: it holds both test cases and Kubernetes objects; put an Operand under a case's `operand`, "
            "and its Secrets and ConfigMaps under `config`"
        )
    return bool(cases)
