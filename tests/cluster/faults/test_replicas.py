"""Two replicas: never two writers, and not long without one."""

import itertools

import pytest

from testkit.harness.installation import STATE_NAMESPACE
from testkit.harness.operator import Operator
from testkit.harness.waiting import eventually
from tests.cluster.faults.releases import FIRST, SECOND, publish_app

pytestmark = pytest.mark.exclusive

TAKEOVER = 20
AT_ONCE = 5  # well short of the 12 s for which the Lease would still hold


def leads(replica: Operator) -> bool:
    return replica.metrics()["outlast_leader"] == 1


def test_the_standby_takes_over_from_a_frozen_a_stopped_and_a_killed_leader(cluster, operator, publish, create_operand):
    app = create_operand(publish_app(publish), "app", version=FIRST)
    first, second = operator, operator.replica()
    app.wait()
    password = app.object("Secret")["data"]

    def repairs() -> None:
        cluster.delete("Service", "app", app.namespace)
        eventually(lambda: app.object("Service"))

    repairs()
    first.settle(quiet=0.5)
    repairs()
    eventually(lambda: any(request.resource == "leases" and request.is_write for request in first.requests()))
    assert not leads(second)

    first.freeze()
    app.patch(version=SECOND)  # it wakes to find this among its watches' events
    eventually(lambda: leads(second), TAKEOVER)
    first.thaw()
    eventually(lambda: "no longer leading" in first.logs())
    app.wait()
    assert not leads(first)

    second.stop()
    eventually(lambda: leads(first), AT_ONCE)
    repairs()

    second.start(lead=False)
    first.kill()
    eventually(lambda: leads(second), TAKEOVER)
    repairs()
    app.wait()
    assert (app.installed_version(), app.object("Secret")["data"]) == (SECOND, password)

    # Each process has a token of its own. Leaders are whoever wrote the Lease with success.
    writes = sorted((request for request in first.requests() if request.is_write), key=lambda request: request.time)
    of_lease = [(w.resource, w.namespace) == ("leases", STATE_NAMESPACE) for w in writes]
    acts = [w for w, lease in zip(writes, of_lease, strict=True) if not lease or w.code < 300]
    terms = [(who, {w.resource for w in term}) for who, term in itertools.groupby(acts, lambda w: w.credential)]
    names = list(dict.fromkeys(who for who, _ in terms))
    assert [names.index(who) for who, _ in terms] == [0, 1, 0, 2], terms
    assert all(resources > {"leases"} for _, resources in terms), terms
