"""No version or range that a tenant writes holds the event loop, or stops a rollout for others."""

import pytest

from outlast.api import labels
from outlast.api.errors import InvalidRange
from outlast.api.objects import Key
from outlast.api.record import Record, Revision
from outlast.decisions.fleet import Fleet, Standing
from outlast.decisions.operand.rebuilding import rebuilt
from outlast.decisions.operand.states import running_version
from outlast.decisions.versions import Package, Release, parse_range, version_key

EMPTY = Record(namespace="a", name="x", spec={"package": "app"})
FORGED = pytest.mark.parametrize("version", ["1.0.0-" + "a" * 5000, "1" * 4400 + ".0.0"], ids=["suffix", "number"])


def rebuilt_under(version):
    marks = {labels.VERSION: version, labels.DIGEST: "x"}
    metadata = {
        "name": "x",
        "namespace": "a",
        "uid": "u",
        "labels": labels.owner_labels("a", "x"),
        "annotations": marks,
    }
    return rebuilt(EMPTY, [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}], {}, 0)


@FORGED
def test_a_forged_annotation_of_any_length_is_not_taken_for_a_version(version):
    assert rebuilt_under("1.0.0").current.version == "1.0.0"
    assert rebuilt_under(version).current is None
    assert running_version(EMPTY.but(current=Revision(version=version, objects=[])), EMPTY.operand_spec) is None


@FORGED
def test_it_is_neither_parsed_nor_remembered(version):
    with pytest.raises(InvalidRange, match="at most 256 characters"):
        parse_range(version)
    with pytest.raises(ValueError, match="too long"):
        version_key(version)


class Counting(Package):
    asked = 0

    def choose(self, *question):
        self.asked += 1
        return super().choose(*question)


class Catalog:
    def __init__(self, *versions):
        self.publish(*versions)

    def publish(self, *versions):
        self.releases = Counting("app", [Release(version, version, None, False, True) for version in versions])

    def package(self, _name):
        return self.releases

    def templates(self, package):
        return [self.template(package, release.name) for release in self.releases.releases]

    def template(self, package, name):
        return {"metadata": {"name": name, "uid": name, "generation": 1}, "spec": {"package": package, "version": name}}


def crowd(catalog):
    fleet = Fleet(catalog, lambda _key: None, lambda _package, _delay: None, 0)
    for number in range(100):
        fleet.note(Key("a", f"x{number}"), standing(f"1.x || 9.0.{number}"))
    return fleet


def standing(wanted):
    return Standing("app", wanted, (), 0, "1.0.0", settled=True, healthy=True, upgrade=None)


def test_a_prepared_plan_reads_no_range_and_later_ones_only_those_that_changed():
    catalog = Catalog("1.0.0", "1.1.0")
    fleet = crowd(catalog)
    assert len(list(fleet.prepare("app"))) == catalog.releases.asked == 100
    assert (fleet.plan("app", 0)["1.1.0"].waiting > 0, catalog.releases.asked) == (True, 100)
    fleet.note(Key("a", "x0"), standing("1.0.0"))
    assert (fleet.plan("app", 0)["1.0.0"].updated, catalog.releases.asked) == (1, 101)


def test_a_release_that_comes_during_the_preparation_is_prepared_for_too():
    catalog = Catalog("1.0.0")
    fleet = crowd(catalog)
    for step, _ in enumerate(fleet.prepare("app")):
        if step == 50:
            catalog.publish("1.0.0", "1.1.0")
    assert catalog.releases.asked == 100
    assert (list(fleet.plan("app", 0)), catalog.releases.asked) == (["1.1.0"], 100)


def test_no_range_is_read_for_a_package_that_does_not_exist():
    catalog = Catalog()
    fleet = crowd(catalog)
    assert (list(fleet.prepare("app")), fleet.plan("app", 0), catalog.releases.asked) == ([], {}, 0)
