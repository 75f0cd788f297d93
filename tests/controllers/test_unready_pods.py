import asyncio

from outlast.api.objects import Key, ref_of
from outlast.controllers.operand.pods import Pods
from testkit.growth import growth

WORKLOAD = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"namespace": "a", "name": "w", "uid": "w"}}


def pod(number: int) -> dict:
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "w", "uid": "w", "controller": True}
    container = {"name": "main", "image": "missing", "state": {"waiting": {"reason": "ErrImagePull"}}}
    metadata = {"namespace": "a", "name": f"w-{number}", "uid": f"p{number}", "ownerReferences": [owner]}
    return {"metadata": metadata, "status": {"phase": "Pending", "containerStatuses": [container]}}


def test_many_unready_pods_of_one_workload_take_linear_time_and_their_cause_is_named():
    def hear(count):
        async def work():
            pods, key = Pods(None, lambda _: None), Key("a", "hello")
            pods.explain(key, [WORKLOAD])
            for number in range(count):
                pods._pod_changed(None, pod(number))
            assert "cannot pull image missing" in pods.explain(key, [WORKLOAD])[ref_of(WORKLOAD)].message
            pods.stop()

        return lambda: asyncio.run(work())

    assert growth(hear, 300) < 2
