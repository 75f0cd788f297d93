import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.api.errors import NoMatchingVersion
from outlast.decisions.versions import Package, Release, parse_range, version_key


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("1.2.3", "1.2.3 1.2.3+a", "1.2.4 1.2.3-rc.1"),
        ("= v1.2.3", "1.2.3", "1.2.2"),
        ("1.2.3+a", "1.2.3+a", "1.2.3+b 1.2.3"),
        ("1.x", "1.0.0 1.99.0", "0.9.0 2.0.0 1.1.0-rc.1"),
        ("1.10", "1.10.0 1.10.7", "1.1.0 1.11.0"),
        ("*", "0.0.0 7.0.0", "8.0.0-rc.1 nonsense"),
        ("~1.2", "1.2.0 1.2.9", "1.3.0 1.1.9"),
        ("~> 1.2.3", "1.2.3 1.2.9", "1.2.2 1.3.0"),
        ("~1", "1.9.0", "2.0.0"),
        ("^1", "1.0.0 1.9.0", "2.0.0 0.9.0"),
        ("^0.2.3", "0.2.3 0.2.9", "0.3.0"),
        ("^0.0.3", "0.0.3", "0.0.4"),
        ("^0", "0.9.0", "1.0.0"),
        (">=1.2 <2", "1.2.0 1.10.0", "1.1.9 2.0.0"),
        (" >= v1.2 , < 2.0.0 ", "1.2.0", "2.0.0"),
        (">1.2 <=1.4", "1.3.0 1.4.9", "1.2.9 1.5.0"),
        (">1.2.3 <=1.2.5", "1.2.4 1.2.5", "1.2.3 1.2.6"),
        ("1.2 - 1.4.5", "1.2.0 1.4.5", "1.4.6 1.1.0"),
        ("1.x !=1.3.0", "1.2.0 1.3.1", "1.3.0"),
        (">1.0.0 !1.3", "1.4.0", "1.3.0 1.3.5"),
        ("1.x || >=3.0.0-0", "1.1.0 3.1.0-rc.1", "2.0.0 1.1.0-rc.1"),
        (">=1.0.0-rc.2 <2", "1.0.0-rc.10 1.5.0-rc.1 1.0.0", "1.0.0-rc.1 2.0.0-rc.1"),
    ],
)
def test_ranges_read_as_helm_and_olm_users_write_them(text, inside, outside):
    admitted = [version for version in f"{inside} {outside}".split() if parse_range(text).admits(version)]
    assert admitted == inside.split()


@pytest.mark.parametrize("text", ["", "latest", "1.2.3.4", ">=", "1.x.3", "1 ||", "=>1", "1,,2", "1.0.0-01", "1 - "])
def test_a_malformed_range_is_refused_with_an_example(text):
    with pytest.raises(NoMatchingVersion, match=r'">=1\.2 <2"'):
        parse_range(text)


def release(version, name=None, allowed=None, privileged=False, offered=True):
    return Release(name or f"app-{version}", version, allowed, privileged, offered)


def choose(releases, wanted=None, approved=(), running=None):
    releases = map(release, releases.split()) if isinstance(releases, str) else releases
    return Package("app", releases).choose("team-a", wanted, approved, running)


def outcome(choice):
    assert (choice.release is None) != (choice.error is None)
    return choice.error.reason if choice.error else choice.release.version


@pytest.mark.parametrize(
    ("releases", "wanted", "approved", "running", "expected", "available", "awaiting"),
    [
        ("1.9.0 1.10.0 2.0.0-rc.1", None, "", None, "1.10.0", None, None),
        ("1.0.0 1.1.0", None, "", "1.0.0", "1.0.0", "1.1.0", None),
        ("1.0.0 2.0.0", "1.0.0", "", "1.0.0", "1.0.0", "2.0.0", None),
        ("1.0.0 1.1.0 2.0.0", "1.x", "", "1.0.0", "1.1.0", "1.1.0", None),
        ("1.0.0 1.1.0", "1.0.0", "", "1.1.0", "1.0.0", None, None),
        ("1.0.0 1.1.0", "1.x !=1.1.0", "", "1.1.0", "1.0.0", None, None),
        ("1.0.0", "1.x", "", "1.1.0", "TemplateNotFound", None, None),
        ("1.0.0 1.2.0", "1.x", "", "1.1.0", "1.2.0", "1.2.0", None),
        ("1.2.0", None, "", "1.1.0", "TemplateNotFound", "1.2.0", None),
        ("", None, "", None, "TemplateNotFound", None, None),
        ("1.0.0", "2.x", "", "1.0.0", "NoMatchingVersion", None, None),
        ("1.0.0-rc.1", None, "", None, "NoMatchingVersion", None, None),
        ("1.0.0 1.1.0 1.2.0", "*", "1.0.0 v1.1.0", "1.0.0", "1.1.0", "1.2.0", "1.2.0"),
        ("1.0.0 1.1.0", "*", "1.0.0", "1.1.0", "1.1.0", None, None),
        ("1.0.0 2.0.0", "2.x", "1.0.0", "1.0.0", "1.0.0", "2.0.0", "2.0.0"),
        ("1.0.0", "*", "0.9.0", None, "UnapprovedVersion", "1.0.0", "1.0.0"),
        ("1.0.0+a 1.0.0+b", "*", "", None, "AmbiguousVersion", "1.0.0+b", None),
        ("1.0.0+a 1.0.0+b", "1.0.0+a", "", None, "1.0.0+a", None, None),
        ("1.0.0+a 1.0.0+b", "*", "", "1.0.0+a", "1.0.0+a", None, None),
    ],
)
def test_the_choice(releases, wanted, approved, running, expected, available, awaiting):
    choice = choose(releases, wanted, approved.split(), running)
    assert (outcome(choice), choice.available, choice.awaiting) == (expected, available, awaiting)


def test_approved_exists_only_with_a_list_and_something_to_check():
    assert choose("1.0.0").approved is None
    assert choose("", approved=["1.0.0"]).approved is None
    assert choose("1.0.0", approved=["1.0.0"]).approved.status == "True"
    assert choose("", approved=["1.0.0"], running="1.0.0").approved.status == "True"
    assert choose("1.0.0", approved=["2.0.0"]).approved.reason == "UnapprovedVersion"
    assert choose("1.0.0", approved=["2.0.0"], running="1.0.0").approved.reason == "UnapprovedVersion"


def test_two_templates_of_one_version_are_both_named():
    error = choose([release("1.0.0", "one"), release("1.0.0", "two")]).error
    assert (error.reason, "one, two" in str(error)) == ("AmbiguousVersion", True)


def test_a_namespace_gets_only_what_it_is_allowed():
    ours, theirs = release("1.0.0", allowed=("team-*",)), release("2.0.0", allowed=("other",))
    choice = choose([ours, theirs], "*")
    assert (outcome(choice), choice.available) == ("1.0.0", None)
    assert outcome(choose([ours, theirs], "2.x")) == "NamespaceNotAllowed"
    assert outcome(choose([ours, theirs], "*", running="2.0.0")) == "NamespaceNotAllowed"
    assert outcome(choose([release("1.0.0", privileged=True)])) == "NamespaceNotAllowed"
    assert outcome(choose([release("1.0.0", allowed=())])) == "NamespaceNotAllowed"


def test_a_release_that_is_not_offered_serves_only_what_runs_it():
    releases = [release("1.0.0"), release("1.1.0", offered=False)]
    assert outcome(choose(releases, "*")) == "1.0.0"
    assert outcome(choose(releases, "*", ["1.1.0"])) == "UnapprovedVersion"
    assert outcome(choose(releases, "*", running="1.1.0")) == "1.1.0"


VERSIONS = st.sampled_from(["0.9.0", "1.0.0", "1.1.0-rc.1", "1.1.0", "1.2.0", "1.10.0", "2.0.0"])


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(
    st.sets(VERSIONS),
    st.sampled_from([None, "*", "1.x", ">=1.0.0-0", "1.1.0", "<1.2 || 2"]),
    st.lists(VERSIONS),
    st.none() | VERSIONS,
)
def test_it_moves_only_to_the_highest_approved_and_never_down_within_range(published, wanted, approved, running):
    choice = choose(" ".join(sorted(published)), wanted, approved, running)
    span = parse_range(wanted or running or "*")
    fitting = [v for v in published if span.admits(v) and (not approved or v in approved)]
    if running and span.admits(running):
        fitting = [v for v in fitting if version_key(v) > version_key(running)]
    if fitting:
        assert outcome(choice) == max(fitting, key=version_key)
    else:
        assert choice.error or choice.release.version == running
