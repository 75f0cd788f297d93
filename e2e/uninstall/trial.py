"""What must hold after every route."""

from contextlib import contextmanager

from e2e.uninstall.site import SLOW
from testkit.harness.packages import admission_objects
from testkit.harness.traffic import RequestLoop
from testkit.harness.waiting import eventually

GRANTS = ("ClusterRole", "ClusterRoleBinding", "MutatingWebhookConfiguration")


class Trial:
    def __init__(self, site, operands):
        self.site, self.operands, self.cluster = site, operands, site.cluster
        self.lives, self.workloads = operands.lives(), operands.workloads()
        self.spare = operands.add_spare()

    def assert_nothing_restarted(self):
        assert self.operands.lives() == self.lives
        assert self.operands.workloads() == self.workloads

    def assert_the_operands_work(self):
        self.operands.assert_a_new_pod_is_placed()
        self.assert_nothing_restarted()
        self.operands.kill_a_pod_of_each()
        self.operands.assert_a_new_pod_is_placed()
        survivors, self.lives = self.lives, self.operands.lives()
        assert len(self.lives.items() & survivors.items()) == 2

    def assert_outlasted(self, *, crds):
        site, spare = self.site, self.spare
        eventually(lambda: not site.traces(), SLOW)
        eventually(lambda: site.has_crds() == crds)
        for operand in self.operands.all if crds else ():
            assert operand.matching("Ready", "Unknown", "OperatorUninstalled"), operand.describe()
        assert all(spare.objects(kind) for kind in (*GRANTS, "Deployment"))
        self.cluster.delete("Namespace", spare.namespace)
        self.assert_the_operands_work()
        eventually(lambda: self.cluster.get("Namespace", spare.namespace) is None, SLOW)
        eventually(lambda: not any(spare.objects(kind) for kind in GRANTS))

    def assert_managed(self):
        self.operands.wait_until_ready()
        assert self.cluster.list("OperandPolicy") and self.operands.web.status()["policies"]
        eventually(lambda: admission_objects(self.cluster))
        for operand in self.operands.all:
            assert operand.matching("Independent"), operand.describe()
            for each in (operand.get(), *operand.objects("Deployment")):
                assert each["metadata"]["finalizers"] == ["outlast.dev/lifecycle"]
        budget = self.operands.web.object("PodDisruptionBudget")["metadata"]
        self.cluster.delete("PodDisruptionBudget", budget["name"], budget["namespace"])
        eventually(lambda: self.operands.web.object("PodDisruptionBudget")["metadata"]["uid"] != budget["uid"])
        self.operands.assert_a_new_pod_is_placed()
        self.assert_nothing_restarted()
        for pod in (*self.site.pods(), self.site.releaser()):
            assert "Traceback" not in (log := self.site.log(pod)), log


@contextmanager
def trial(site, operands, route):
    """Starts with the operator installed by `route`. The block must end with one installed again, by any route."""
    site.use(route)
    operands.apply()
    operands.wait_until_ready()
    eventually(lambda: admission_objects(site.cluster))
    begun = Trial(site, operands)
    with RequestLoop(site.cluster, "web", "web", rate=10) as loop:
        yield begun
        begun.assert_managed()
    assert not loop.failures
    assert loop.succeeded > 20
    site.cluster.delete("Namespace", begun.spare.namespace)
