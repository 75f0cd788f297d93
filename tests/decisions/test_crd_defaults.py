import pytest

from outlast.decisions.crds import defaults_differ


def crd(**properties):
    schema = {"openAPIV3Schema": {"type": "object", "properties": properties}}
    return {"spec": {"versions": [{"name": "v1", "schema": schema}]}}


@pytest.mark.parametrize(
    ("old", "new", "differ"),
    [
        (crd(colour={"default": "a"}), crd(colour={"default": "b"}), True),
        (crd(colour={"default": "a"}), crd(colour={}), True),
        (crd(ports={"items": {}}), crd(ports={"items": {"default": 80}}), True),
        (crd(colour={"default": "a"}), crd(colour={"default": "a", "description": "New."}, size={}), False),
        (crd(default={"type": "string"}), crd(default={"type": "integer"}), False),
    ],
    ids=["changed", "dropped", "added in a list", "other changes", "a field named default"],
)
def test_only_a_change_of_defaults_is_waited_for(old, new, differ):
    assert defaults_differ(old, new) is differ
