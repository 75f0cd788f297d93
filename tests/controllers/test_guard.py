"""The note of the Operands that had `adopt` before its admission policy. The API is a stand-in."""

import pytest

from outlast.api import labels
from outlast.api.objects import key_of
from outlast.controllers.guard import Guard
from outlast.decisions.adoption.leave import confirmation_in
from outlast.kube.errors import ApiError

BEFORE, AFTER = "2026-01-01T00:00:00Z", "2026-01-01T00:00:01Z"


def operand(namespace, name, created=BEFORE):
    metadata = {"namespace": namespace, "name": name, "uid": f"{namespace}/{name}", "generation": 1, "annotations": {}}
    return {"kind": "Operand", "metadata": metadata | {"creationTimestamp": created}, "spec": {"adopt": True}}


class StandInApi:
    def __init__(self, operands):
        self.operands, self.held = operands, {}

    async def get(self, resource, namespace, name, **_):
        is_crd = resource.kind == "CustomResourceDefinition"
        return {"metadata": {}} if is_crd else self.held.get((resource.kind, (namespace, name)))

    async def create(self, _resource, obj):
        return self.hold(obj | {"metadata": obj["metadata"] | {"uid": obj["kind"], "generation": 1}})

    def hold(self, obj):
        self.held[obj["kind"], key_of(obj)] = obj
        return obj

    async def pages(self, _resource, **_):
        yield self.operands, ""

    async def patch(self, resource, namespace, name, patch):
        if sum(len(key + value) for key, value in patch["metadata"]["annotations"].items()) > 256 * 1024:
            raise ApiError(422, "metadata.annotations: Too long: may not be more than 262144 bytes")
        self.held[resource.kind, (namespace, name)]["metadata"] |= patch["metadata"]


async def doubter(operands):
    """Asks a second process, which has only the stored note to go by."""
    api = StandInApi(operands)

    async def at_once():
        pass

    for _ in range(2):
        guard = Guard(api)
        guard._until_in_force = at_once
        guard._note = await guard._establish()
        api.operands = None

    async def doubt(obj):
        permit = await guard.doubt(api.hold(obj))
        return permit and permit.refusal

    return doubt


def confirm(obj, value):
    obj["metadata"]["annotations"][labels.CONFIRM_ADOPT] = value
    return obj


async def test_a_crowd_of_operands_changes_nothing_for_another_namespace():
    old = operand("quiet", "old")
    doubt = await doubter([old, *(operand("noisy", str(number)) for number in range(16_000))])
    assert "nobody's rights were checked" in await doubt(old)
    assert not await doubt(confirm(old, "1"))
    assert not await doubt(operand("quiet", "of-the-same-second"))


@pytest.mark.parametrize("namespaces", [1, 16_000])
async def test_one_of_a_crowd_adopts_only_once_it_is_confirmed(namespaces):
    crowd = [confirm(operand(f"n{number % namespaces}", str(number)), "early") for number in range(16_000)]
    doubt = await doubter(crowd)
    for each in crowd[::4000]:
        refusal = await doubt(each)
        assert "nobody's rights were checked" in refusal
        assert not await doubt(confirm(each, confirmation_in(refusal)))
    assert not await doubt(operand("n0", "new", AFTER))
    anew = await doubter(crowd)
    assert await anew(crowd[0]), "a confirmation from before this policy"
