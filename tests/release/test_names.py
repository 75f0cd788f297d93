import pytest

from tools.release.names import Refused, Release


@pytest.mark.parametrize("tag", ["v1.2.4", "1.2.3", "v1.2.3-rc.1", "v1.2", "main"])
def test_a_tag_that_differs_from_the_version_is_refused(tag):
    release = Release("1.2.3", "outlast")
    release.check_tags(["v1.2.3"])
    with pytest.raises(Refused, match=f"the tag {tag} differs from the version 1.2.3"):
        release.check_tags(["v1.2.3", tag])


@pytest.mark.parametrize("version", ["1.2", "1.2.3rc1", "1.2.3+build", "01.2.3", "1.2.3-nightly", "1.2.3.dev0"])
def test_a_version_must_suit_pip_helm_olm_and_a_tag(version):
    Release("1.2.3-rc.1", "outlast")
    with pytest.raises(Refused, match="must look like"):
        Release(version, "outlast")


@pytest.mark.parametrize(
    "repository",
    [
        "",
        "ghcr.io/Example/outlast",
        "ghcr.io/a/outlast:1",
        "a@sha256:00",
        "oci://ghcr.io/a",
        "ghcr.io/a/",
        'a"b',
        "a b",
    ],
)
def test_what_is_not_a_repository_is_refused(repository):
    with pytest.raises(Refused, match="is not an image's repository"):
        Release("1.2.3", repository)


@pytest.mark.parametrize(
    ("repository", "named"),
    [("outlast", False), ("team/outlast", False), ("ghcr.io/a-b/out_last", True), ("registry:5000/outlast", True)],
)
def test_only_a_host_names_a_registry(repository, named):
    assert Release("1.2.3", repository).names_a_registry == named
