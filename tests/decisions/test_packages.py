"""The pure parts of OperandPackages and their admission policies. tests/cluster/packages runs the CEL."""

import re

import pytest

from outlast.api import limits
from outlast.api.package import Interface
from outlast.decisions.packages.listing import Listing
from outlast.decisions.packages.terms import EVERYWHERE, terms_of
from outlast.decisions.versions import Release
from outlast.rendering.admission.literals import is_portable


def policy(name="a", **spec):
    return {"metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize("pattern", [r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$", r"^\d+(?:\.\d+)*?(Mi|Gi)$", r"[^\s\]]"])
def test_a_common_pattern_is_checked(pattern):
    assert is_portable(pattern)


@pytest.mark.parametrize(
    "pattern", ["(?!a)", r"(a)\1", "a{,3}", "a++", "[[:alpha:]]", r"a\Z", "(?i)a", "(a{100}){100}", "a{01}", "é", "("]
)
def test_a_pattern_that_re2_reads_otherwise_is_not(pattern):
    assert not is_portable(pattern)


def test_versions_share_an_interface_and_the_lowest_give_way():
    listing, half = Listing(), "x" * (limits.PACKAGE_BYTES // 2)
    for version, text in (("3.0.0-rc.1", half), ("2.0.0", half), ("1.0.0", half + "y")):
        listing.add(Release(version, version, None, False, True), f"of {version}", Interface(chart_values=text))
    spec = listing.spec()
    assert spec.latest_version == "2.0.0"
    assert [each.interface is None for each in spec.versions] == [False, True, True]
    assert spec.interface_of(spec.versions[1]).chart_values == half
    assert spec.interface_of(spec.versions[2]) is None and "room" in spec.versions[2].omitted
    assert listing.is_full


def test_only_policies_for_the_package_count():
    others = policy(match={"packages": ["web-*"]}, validation="Deny", values={"a": 1})
    ours = policy("b", match={"packages": ["d?"]}, values={"db": {"port": 1, "tls": {}}})
    terms = terms_of("db", [others, ours])
    assert (terms.supplied, terms.denied) == (("db.port", "db.tls"), "")
    assert terms_of("web-app", [others, ours]).denied == EVERYWHERE


@pytest.mark.parametrize(
    ("glob", "matched"),
    [("a*", ["a", "a-1", "ab"]), ("a?", ["ab"]), ("[!a]", ["b"]), ("a[-b]*", ["a-1", "ab"]), ("a.", [])],
)
def test_a_glob_of_namespaces_keeps_its_meaning(glob, matched):
    denied = terms_of("db", [policy(match={"namespaces": [glob]}, validation="Deny")]).denied
    assert [name for name in ("a", "a-1", "ab", "b") if re.search(denied.split('"')[1], name)] == matched
