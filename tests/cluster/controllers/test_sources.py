import gzip
import json
import tarfile

import pytest

from outlast.authoring.folder import template_object
from testkit.harness.packages import listed
from testkit.harness.waiting import consistently, eventually
from testkit.registries.fixtures import *  # noqa: F403
from testkit.registries.front import Answer, Front
from testkit.registries.programs import run
from testkit.registries.repositories import SETTINGS, Repository, archive, template
from testkit.registries.servers import PASSWORD

CHANGED = SETTINGS + "  changed: x\n"


@pytest.fixture
def repository(crane, package):
    return Repository(crane.host, package)


@pytest.fixture
def follow(create_source, front, repository):
    """A source that polls the repository through the front."""

    def follow(*signers, host=front.host, **spec):
        verify = {"verify": keys(*signers)} if signers else {}
        return create_source(
            **{"url": f"oci://{host}/{repository.name}", "insecure": True, "interval": "1s"} | verify | spec
        )

    return follow


@pytest.fixture
def published(cluster, package):
    """The package's templates, by version."""
    return lambda: {t["spec"]["version"]: t for t in cluster.list("OperandTemplate") if t["spec"]["package"] == package}


def keys(*signers):
    return {"publicKeys": [signer.public_key for signer in signers]}


def wait_for_polls(front, count=2):
    """Until one more pass has surely started and ended."""
    before = front.polls()
    eventually(lambda: front.polls() >= before + count)


def standing(operand):
    return operand.installed_version(), *(
        (condition["status"], condition["lastTransitionTime"])
        for condition in map(operand.condition, ("Installed", "Ready"))
    )


def test_what_was_pushed_and_signed_is_installed_and_upgraded(
    cluster, operator, repository, follow, signer, create_operand, package, tmp_path
):
    (tmp_path / "template.yaml").write_text(f"package: {package}\nversion: 1.0.0\n")
    (tmp_path / "app.yaml.j2").write_text(SETTINGS)
    pushed = cluster.outlast("push", tmp_path, repository.url, "--insecure", env={"DOCKER_CONFIG": str(tmp_path)})
    signer.sign(pushed.stdout.strip(), format="tag")
    source, hello = follow(signer), create_operand(package, version="1.x")

    source.wait("SourceVerified")
    hello.wait("Ready")
    assert hello.object("ConfigMap")["data"] == {"version": "1.0.0"}

    signer.sign(repository.release("1.1.0+build.7"), format="bundle")
    eventually(lambda: hello.object("ConfigMap")["data"] == {"version": "1.1.0+build.7"})
    source.wait("Ready", message="offers 2 versions, up to 1.1.0+build.7")
    assert (source.status()["latestVersion"], source.status()["published"]) == ("1.1.0+build.7", 2)


def test_a_withdrawn_version_is_not_counted_as_offered(cluster, operator, repository, follow, published):
    def withdraw(version, withdrawn=True):
        name = published()[version]["metadata"]["name"]
        cluster.patch("OperandTemplate", name, None, {"spec": {"withdrawn": withdrawn}})

    for version in ("1.0.0", "1.1.0"):
        repository.release(version)
    source = follow(interval="1h")
    source.wait("Ready", message="up to 1.1.0")
    withdraw("1.1.0")
    source.wait("Ready", message="offers 1.0.0")
    assert (source.status()["latestVersion"], source.status()["published"]) == ("1.0.0", 1)
    withdraw("1.0.0")
    source.wait("Ready", message="offers no version")
    withdraw("1.1.0", False)
    source.wait("Ready", message="offers 1.1.0")


def test_it_takes_the_tags_in_range_from_every_page_highest_first(operator, crane, repository, follow, published):
    for version in ("0.9.0", "1.2.0", "1.9.0", "1.10.0", "1.11.0-rc.1", "2.0.0"):
        repository.release(version)
    repository.put(template(repository.name, "1.5.0"), tag="latest")
    with Front(crane.host, page=2) as front:
        source = follow(host=front.host, version=">=1 <2")
        source.wait("Ready")

    assert published().keys() == {"1.2.0", "1.9.0", "1.10.0"}
    assert source.condition("SourceVerified") is None
    made = (write for write in operator.writes() if (write.verb, write.resource) == ("create", "operandtemplates"))
    created = [write.name for write in made if repository.name in write.name]
    assert created == [f"{repository.name}-{version}" for version in ("1.10.0", "1.9.0", "1.2.0")]


def test_an_unsigned_version_then_an_outage_then_no_verify(operator, repository, front, follow, signer, published):
    signer.sign(repository.release("1.0.0"))
    source = follow(signer)
    source.wait("Ready")

    repository.release("1.2.0")
    signer.sign(repository.release("1.1.0"))
    source.wait("Ready", False, "VerificationFailed", "1.2.0: it is not signed")
    eventually(lambda: published().keys() == {"1.0.0", "1.1.0"})

    front.go_down()
    source.wait("Ready", False, "Unreachable", "HTTP 503")
    assert source.matching("FetchFailed", True, "Unreachable")
    assert source.condition("SourceVerified") is None

    front.recover()
    source.wait("SourceVerified", False, "VerificationFailed")
    assert source.condition("FetchFailed") is None

    source.patch(verify=None)
    source.wait("Ready")
    assert source.condition("SourceVerified") is None
    assert "1.2.0" in published()


def test_each_bad_version_is_refused_with_its_cause_beside_a_good_one(
    operator, repository, front, follow, signer, stranger, published, tmp_path
):
    spec = ("template.yaml", json.dumps({"package": repository.name, "version": "5.0.0"}).encode())
    (tmp_path / "layer.tar.gz").write_bytes(archive(spec))
    good, altered = repository.release("1.0.0"), repository.release("3.0.0")
    front.alter(repository.manifest(altered)["layers"][0]["digest"])
    signer.sign(
        good,
        altered,
        run("crane", "append", "--new_layer", tmp_path / "layer.tar.gz", "--new_tag", f"{repository}:4.0.0"),
        repository.put_layer("5.0.0", archive(spec, (tarfile.TarInfo("../app.yaml"), b""))),
        repository.put_layer("6.0.0", gzip.compress(bytes(1 << 20)) * 100),
        repository.put(template("another", "7.0.0")),
        repository.release("9.0.0", "{% if %}"),
    )
    repository.put(template(repository.name, "1.0.0"), tag="8.0.0")
    stranger.sign(repository.release("2.0.0"))
    repository.copy_signatures(good, repository.release("2.1.0"))
    source = follow(signer)

    source.wait("Ready", False, "VerificationFailed")
    source.wait("Published", False, "InvalidTemplate", "and 4 more")
    assert published().keys() == {"1.0.0"}
    for version, reason, cause in [
        ("2.0.0", "VerificationFailed", "by none of the keys"),
        ("2.1.0", "VerificationFailed", "made for another artifact"),
        ("3.0.0", "InvalidTemplate", "was altered"),
        ("4.0.0", "InvalidTemplate", "it is a container image"),
        ("5.0.0", "InvalidTemplate", "escapes its folder"),
        ("6.0.0", "InvalidTemplate", "expands past the limit of 10 MiB"),
        ("7.0.0", "InvalidTemplate", "it holds another 7.0.0"),
        ("8.0.0", "InvalidTemplate", f"it holds {repository.name} 1.0.0"),
        ("9.0.0", "InvalidTemplate", "app.yaml.j2"),
    ]:
        source.patch(version=version)
        assert source.wait("Ready", False, reason, cause)["message"].startswith(f"{version}: ")

    source.patch(version="3.0.0")
    source.wait("Ready", False)
    front.recover()
    source.wait("Ready")
    assert published().keys() == {"1.0.0", "3.0.0"}


def test_a_tag_that_moves_after_it_was_resolved_changes_nothing(operator, repository, front, follow, signer, published):
    signed = repository.release("1.0.0")
    signer.sign(signed)

    def swap(asked):
        if asked.path.endswith(".sig"):
            repository.release("1.0.0", CHANGED)

    front.intercept = swap
    follow(signer).wait("Ready", False, "VersionConflict")

    assert "changed" not in published()["1.0.0"]["spec"]["manifests"]


def test_new_keys_verify_everything_again_and_what_runs_keeps_running(
    operator, repository, follow, signer, stranger, create_operand, package
):
    old, new = repository.release("1.0.0"), repository.release("1.1.0")
    signer.sign(old, new)
    stranger.sign(old)
    source = follow(signer)
    source.wait("Ready")
    running, behind = create_operand(package, "running"), create_operand(package, "behind", version="1.0.0")
    running.wait("Ready")
    behind.wait("Ready")
    before = standing(running)

    source.patch(verify=keys(stranger))
    source.wait("Ready", False, "VerificationFailed", "1.1.0: its signature is by none of the keys")
    assert (source.status()["latestVersion"], source.status()["published"]) == ("1.0.0", 1)
    fresh = create_operand(package, "fresh")
    behind.patch(version="1.x")
    for operand in (fresh, behind):
        operand.wait("Ready")
        assert operand.installed_version() == "1.0.0"
    running.reconcile()
    assert standing(running) == before
    assert before[0] == "1.1.0"

    stranger.sign(new)
    source.wait("Ready")
    eventually(lambda: behind.installed_version() == "1.1.0")


@pytest.mark.parametrize("trigger", ["another key", "a request"])
def test_a_deleted_signature_is_noticed_also_out_of_range(operator, repository, follow, signer, stranger, trigger):
    signer.sign(old := repository.release("1.0.0"), repository.release("2.0.0"), format="tag")
    source = follow(signer)
    source.wait("Ready", message="2 versions")
    source.patch(version="2.x")
    source.wait("Ready", message="2 versions")
    repository.delete(f"sha256-{old.partition('@sha256:')[2]}.sig")

    source.reconcile() if trigger == "a request" else source.patch(verify=keys(signer, stranger))

    source.wait("Ready", message="offers 2.0.0")


def test_keys_changed_during_an_outage_offer_nothing_until_checked(
    operator, repository, front, follow, signer, stranger, create_operand, package
):
    signer.sign(reference := repository.release("1.0.0"))
    stranger.sign(reference)
    source = follow(signer)
    source.wait("Ready")
    front.go_down()

    source.patch(verify=keys(stranger))
    source.wait("Ready", False, "Unreachable")
    hello = create_operand(package)
    hello.wait("Resolved", False)
    assert source.condition("SourceVerified") is None

    front.recover()
    hello.wait("Ready")


def test_a_moved_tag_changes_nothing_but_a_prerelease_may_be_edited(operator, repository, follow, published):
    repository.release("1.0.0")
    repository.release("1.1.0-rc.1")
    source = follow(version=">=1.0.0-0")
    source.wait("Ready")
    before = published()["1.0.0"]

    repository.release("1.0.0", CHANGED)
    repository.release("1.1.0-rc.1", CHANGED)
    source.wait("Ready", False, "VersionConflict", "1.0.0: its tag has moved")
    eventually(lambda: "changed" in published()["1.1.0-rc.1"]["spec"]["manifests"])
    after = published()["1.0.0"]
    assert (after["spec"], after["metadata"]["annotations"]) == (before["spec"], before["metadata"]["annotations"])

    repository.release("1.0.0")
    source.wait("Ready")


def test_neither_an_outage_nor_a_deleted_tag_or_source_touches_an_operand(
    operator, repository, front, follow, signer, create_operand, package, published
):
    signer.sign(repository.release("1.0.0"))
    source = follow(signer)
    source.wait("Ready")
    hello = create_operand(package)
    hello.wait("Ready")
    before = standing(hello), published()["1.0.0"]["metadata"]["uid"]

    def untouched():
        hello.reconcile()
        return (standing(hello), published()["1.0.0"]["metadata"]["uid"]) == before

    front.go_down()
    source.wait("Ready", False, "Unreachable")
    assert untouched()

    repository.delete("1.0.0")
    front.recover()
    source.wait("Ready", False, "NotFound", "no tag that is a version")
    assert untouched()

    source.delete(wait=True)
    assert untouched()
    polls = front.polls()
    consistently(lambda: front.polls() <= polls + 1 and untouched(), 2.5)


def test_deleting_the_source_does_not_bring_back_what_failed_verification(
    operator, repository, follow, signer, create_operand, package
):
    signer.sign(repository.release("1.0.0"))
    repository.release("1.1.0")
    source = follow()
    source.wait("Ready", message="2 versions")
    source.patch(verify=keys(signer))
    source.wait("Ready", False, "VerificationFailed")

    source.delete(wait=True)
    hello = create_operand(package, version="1.x")
    hello.wait("Ready")

    hello.next_pass()
    assert hello.installed_version() == "1.0.0"


def test_a_package_with_a_source_resolves_from_it_alone(
    cluster, operator, repository, follow, signer, create_operand, package, published
):
    for version, manifests in (("1.0.0", SETTINGS), ("1.1.0", CHANGED), ("2.0.0", SETTINGS)):
        cluster.create(template_object(template(package, version, manifests)))
    signer.sign(repository.release("1.0.0"), repository.release("1.1.0"))
    source = follow(signer)

    source.wait("Ready", False, "VersionConflict", f"OperandTemplate {package}-1.1.0 holds this version")
    hello = create_operand(package, version="*")
    hello.wait("Ready")
    assert hello.installed_version() == "1.0.0"

    cluster.delete("OperandTemplate", f"{package}-1.1.0")
    eventually(lambda: hello.installed_version() == "1.1.0")
    assert hello.object("ConfigMap")["data"] == {"version": "1.1.0"}


def test_the_source_alone_says_which_namespaces_may_use_it(operator, repository, front, follow, published):
    repository.release("1.0.0", clusterScoped=True, allowedNamespaces=["*"])
    source = follow()
    source.wait("Ready")
    assert "allowedNamespaces" not in published()["1.0.0"]["spec"]

    front.go_down()
    source.patch(allowedNamespaces=["team-*"])
    source.wait("Ready", False, "Unreachable")
    assert published()["1.0.0"]["spec"]["allowedNamespaces"] == ["team-*"]


def test_a_deleted_template_returns_and_a_suspended_source_asks_nothing(
    cluster, operator, repository, front, follow, published
):
    repository.release("1.0.0-a")
    repository.release("1.0.0+a")
    source = follow(version=">=1.0.0-0", interval="1h")
    source.wait("Ready", message="2 versions")
    old = published()["1.0.0+a"]["metadata"]

    cluster.delete("OperandTemplate", old["name"])
    eventually(lambda: published()["1.0.0+a"]["metadata"]["uid"] != old["uid"])

    source.patch(suspend=True)
    source.wait("Ready")
    front.log.clear()
    source.reconcile()
    assert not front.log


def test_an_unchanged_source_downloads_and_writes_nothing_even_with_bad_versions(
    operator, repository, front, follow, signer, stranger, package, published
):
    signer.sign(repository.release("1.0.0"), repository.release("1.1.0", "{% if %}"))
    stranger.sign(repository.release("1.2.0"))
    follow(signer).wait("Ready", False, "VerificationFailed")
    wait_for_polls(front)
    assert front.downloads()
    eventually(lambda: len(listed(operator.cluster, package)["spec"]["versions"]) == len(published()))
    front.log.clear()
    operator.mark()

    wait_for_polls(front)

    assert front.downloads() == []
    assert [write for write in operator.writes() if package in write.name] == []


def test_a_long_retry_after_outranks_the_interval(operator, repository, front, follow):
    front.intercept = lambda asked: Answer(429, headers={"Retry-After": "600"})
    follow().wait("Ready", False, "Unreachable", "limits the rate")

    consistently(lambda: len(front.log) == 1, 2.5)


def test_a_registry_that_hangs_holds_up_no_operand(operator, front, follow, publish, create_operand):
    front.hang()
    source = follow()
    eventually(front.polls)

    create_operand(publish(SETTINGS)).wait("Ready")

    assert source.condition("FetchFailed") is None, "it was Ready only once the request had timed out"


@pytest.mark.parametrize("login", ["basic_registry", "token_registry"])
def test_credentials_and_a_private_ca_come_from_the_secret(
    cluster, operator, namespace, create_source, package, tmp_path, request, login
):
    registry = request.getfixturevalue(login)
    url = f"oci://{registry.host}/private/{package}"
    (tmp_path / "config.json").write_text(registry.docker_config())
    (tmp_path / "app.json").write_text(json.dumps(template_object(template(package, "1.0.0"))))
    cluster.outlast(
        "push", tmp_path / "app.json", url, "--ca-file", registry.ca_file, env={"DOCKER_CONFIG": str(tmp_path)}
    )
    source = create_source(url=url, interval="1s", secretRef={"namespace": namespace, "name": "pull"})
    source.wait("Ready", False, "AuthenticationFailed", "does not exist")

    def give(data):
        cluster.apply(
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pull"}, "stringData": data}, namespace
        )

    give({".dockerconfigjson": registry.docker_config("not-" + PASSWORD)})
    source.wait("Ready", False, "Unreachable", "certificate is not trusted")
    give({".dockerconfigjson": registry.docker_config("not-" + PASSWORD), "ca.crt": registry.ca_file.read_text()})
    source.wait("Ready", False, "AuthenticationFailed", "refused the credentials")
    assert PASSWORD not in json.dumps(source.get()) + operator.logs()
    give({".dockerconfigjson": registry.docker_config(), "ca.crt": registry.ca_file.read_text()})
    source.wait("Ready")
