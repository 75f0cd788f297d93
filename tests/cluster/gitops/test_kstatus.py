"""The verdicts of kstatus, by which Flux judges health, as the real `helm --wait` reports them."""

import re

import pytest
import yaml

from testkit.charts import write_chart
from testkit.clusters.tools import tool
from testkit.harness.handles import API_VERSION, Operand, Template
from testkit.harness.looking import history, image_of
from testkit.harness.waiting import eventually
from testkit.registries.fixtures import *  # noqa: F403
from testkit.sample import PARAMETERS, app

_VERDICT = re.compile(r"resource \w+/[\w-]*/([\w.-]+) not ready\. status: (\w+)")


def resource(kind, name, /, **spec):
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


class Release:
    """A Helm release of whatever resources it is given."""

    def __init__(self, cluster, namespace, package, folder):
        self.cluster, self.namespace, self.package = cluster, namespace, package
        self.chart = write_chart(folder / "chart", "{{ range .Values.all }}\n---\n{{ toJson . }}\n{{ end }}")
        self.values = folder / "values.yaml"

    def template(self, version="1.0.0", manifests=None, **spec):
        content = {"manifests": manifests or app(f"app:{version}"), "parameters": PARAMETERS}
        name = f"{self.package}-{version}"
        return resource("OperandTemplate", name, package=self.package, version=version, **content, **spec)

    def operand(self, name="hello", **spec):
        return resource("Operand", name, **{"package": self.package, **spec})

    def policy(self, name, **spec):
        return resource("OperandPolicy", f"{self.package}-{name}", match={"packages": [self.package]}, **spec)

    def source(self, name, **spec):
        name = f"{self.package}-{name}"
        return resource("TemplateSource", name, package=name, **spec)

    def live(self, name="hello"):
        return Operand(self.cluster, name, self.namespace)

    def helm(self, *arguments, timeout=120):
        """The verdict on each resource that is not Current when Helm stops waiting."""
        command = [tool("helm"), *arguments, "-n", self.namespace, "--wait", f"--timeout={timeout}s"]
        finished = self.cluster.run(command, check=False, timeout=timeout + 60)
        self.error = finished.stderr
        verdicts = {name.removeprefix(f"{self.package}-"): verdict for name, verdict in _VERDICT.findall(self.error)}
        assert bool(verdicts) == bool(finished.returncode), self.error
        return verdicts

    def upgrade(self, *resources, timeout=120):
        self.values.write_text(yaml.safe_dump({"all": list(resources)}))
        return self.helm("upgrade", "--install", "release", self.chart, "-f", self.values, timeout=timeout)

    def time_out(self, *resources):
        """Helm says Unknown of what it had no time to read, so it gets longer until it has read all."""
        for timeout in (2, 5, 15, 60):
            if "Unknown" not in (verdicts := self.upgrade(*resources, timeout=timeout)).values():
                break
        return verdicts


@pytest.fixture
def release(cluster, operator, namespace, package, tmp_path):
    return Release(cluster, namespace, package, tmp_path)


def test_helm_waits_for_an_install_an_upgrade_and_an_uninstall(cluster, release):
    others = release.template(), release.policy("defaults", values={"greeting": "hi"})
    first, second = release.operand("first"), release.operand("second", dependsOn=[{"name": "first"}])
    assert release.upgrade(first, second, *others) == {}
    assert release.live("first").is_ready() and release.live("second").is_ready()

    newer = release.template("2.0.0")
    newer["spec"]["parameters"] = {
        "type": "object",
        "properties": {**PARAMETERS["properties"], "new": {"type": "string"}},
    }
    assert release.upgrade(release.operand("first", version="2.0.0", values={"new": "x"}), second, *others, newer) == {}
    assert (release.live("first").installed_version(), image_of(release.live("first"))) == ("2.0.0", "app:2.0.0")

    assert release.helm("uninstall", "release") == {}
    assert release.live("first").is_gone() and cluster.list("Deployment", release.namespace) == []


def test_what_waiting_can_cure_is_in_progress_and_the_rest_has_failed(release, crane):
    resources = (
        release.template(),
        release.template("0.1.0", "{% if %}"),
        release.operand("ready", version="1.0.0"),
        release.operand("starting", version="1.0.0", values={"image": "slow"}),
        release.operand("crashing", version="1.0.0", values={"image": "crash"}),
        release.operand("dependent", version="1.0.0", dependsOn=[{"name": "starting"}]),
        release.operand("unpublished", package=f"{release.package}-later"),
        release.operand("timed-out", version="1.0.0", values={"image": "crash"}, timeout="1s"),
        release.operand("mistaken", version="1.0.0", values={"replicas": "many"}),
        release.operand("suspended", version="1.0.0", suspend=True),
        release.policy("invalid", windows=[{"schedule": "0 2 * * *", "duration": "1h", "timeZone": "Europe/Bonn"}]),
        release.source("empty", url=f"oci://{crane.host}/{release.package}", insecure=True),
        release.source("paused", url=f"oci://{crane.host}/{release.package}", insecure=True, suspend=True),
    )
    expected = {
        **dict.fromkeys(("starting", "crashing", "dependent", "unpublished", "empty"), "InProgress"),
        **dict.fromkeys(("timed-out", "mistaken", "suspended", "0.1.0", "invalid", "paused"), "Failed"),
    }

    def is_as_expected():
        assert release.time_out(*resources) == expected
        return True

    release.upgrade(*resources, timeout=1)
    release.live("timed-out").wait("Ready", False, "TimedOut")
    release.live("crashing").wait("Ready", False, "Unhealthy")
    eventually(is_as_expected)


def test_a_rolled_back_upgrade_fails_at_once_and_helm_can_roll_back_too(release):
    assert release.upgrade(release.template(), release.operand()) == {}
    pods = release.live().pod_uids()

    broken = release.operand(values={"image": "crash"}, timeout="2s")
    assert release.upgrade(release.template(), broken) == {"hello": "Failed"}
    assert "deadline" not in release.error and "was rolled back" in release.error
    assert release.live().condition("Ready")["reason"] == "RolledBack"

    assert release.helm("rollback", "release", "1") == {}
    assert release.live().is_ready() and release.live().settled_pod_uids() == pods


def test_a_suspended_operand_fails_only_while_an_edit_waits(release):
    assert release.upgrade(release.template(), release.operand()) == {}
    assert release.upgrade(release.template(), release.operand(suspend=True)) == {}
    edit = {"values": {"image": "app:2"}}
    assert release.upgrade(release.template(), release.operand(suspend=True, **edit)) == {"hello": "Failed"}
    assert release.upgrade(release.template(), release.operand(**edit)) == {}
    assert image_of(release.live()) == "app:2"


def test_an_upgrade_that_is_held_is_current_and_a_halt_fails_only_who_tried(cluster, release):
    names = "first", "second"

    def operands(version):
        return (release.operand(name, version=version) for name in names)

    def has_tried(name):
        return "2.0.0" in dict(history(release.live(name)))

    assert release.upgrade(release.template(), *operands("1.0.0")) == {}
    broken = release.template("2.0.0", app("crash"), rollout={"timeout": "1s"})
    resources = release.template(), broken, *operands("2.0.0")
    release.upgrade(*resources)
    eventually(lambda: Template(cluster, f"{release.package}-2.0.0").status()["halted"])
    eventually(lambda: any(map(has_tried, names)))
    held, tried = sorted(names, key=has_tried)  # both were edited at once, so either may have been given the place
    release.live(held).wait("UpgradePending", True, "RolloutHalted")
    assert release.upgrade(*resources) == {tried: "Failed"}
    wait = "wait", f"operand/{held}", "-n", release.namespace, "--for=jsonpath={.status.installedVersion}=1.0.0"
    assert "condition met" in cluster.kubectl(*wait)


@pytest.mark.exclusive
def test_a_missing_or_stale_status_is_never_taken_for_ready(cluster, operator, release, crane):
    source = release.source("source", url=f"oci://{crane.host}/{release.package}", insecure=True)
    assert release.upgrade(release.template(), release.policy("old-policy"), release.operand("old")) == {}
    operator.stop()
    assert release.live("old").is_ready()

    resources = (
        release.template(allowedNamespaces=[release.namespace]),
        release.template("2.0.0"),
        release.operand("old", values={"greeting": "hi"}),
        release.operand("new"),
        release.policy("old-policy", values={"extra": "more"}),
        release.policy("new-policy"),
        source,
    )
    assert release.time_out(*resources) == dict.fromkeys(
        ("1.0.0", "2.0.0", "old", "new", "old-policy", "new-policy", "source"), "InProgress"
    )
