"""A status that is worked out from a stale cache. A Service stands in for outlast's kinds, as no operator writes it."""

from outlast.controllers.status import write_status
from outlast.kube.client import connect
from outlast.kube.resources import SERVICES

EARLIER, LATER = "2026-01-01T00:00:00Z", "2026-01-01T00:00:09Z"


def status_at(moment, **states):
    common = {"reason": "Because", "message": "", "lastTransitionTime": moment}
    return {"conditions": [{"type": type, "status": state, **common} for type, state in states.items()]}


async def test_a_write_that_the_cache_has_missed_keeps_its_transition_times(cluster, namespace):
    spec = {"type": "ExternalName", "externalName": "example.org"}
    metadata = {"name": "hello", "namespace": namespace}
    stale = cluster.create({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})

    async with connect(str(cluster.kubeconfig)) as api:
        await write_status(api, SERVICES, stale, status_at(EARLIER, Holds="True", Changes="True"))
        written = await write_status(api, SERVICES, stale, status_at(LATER, Holds="True", Changes="False"))

    found = [(each["status"], each["lastTransitionTime"]) for each in written["status"]["conditions"]]
    assert found == [("True", EARLIER), ("False", LATER)]
