import gzip
import json
import random
import tarfile
import tracemalloc

import pytest

from outlast.api import limits
from outlast.api.template import TemplateSpec
from outlast.registry import artifact
from outlast.registry.content import Altered, BadContent
from testkit.registries.front import Answer
from testkit.registries.programs import run
from testkit.registries.repositories import SETTINGS, archive, template

SPEC = ("template.yaml", b'{"package": "greeter", "version": "1.0.0"}')


def special(type, name="app.yaml"):
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname = type, "../outside"
    return entry, b""


async def pull(client):
    return await artifact.pull(client, await client.resolve("1.0.0"))


def test_a_large_bundle_survives_the_round_trip():
    noise = random.Random(1).randbytes(100_000).hex()
    spec = template("greeter", "1.0.0", SETTINGS + f"  noise: x{noise}\n" + "# padding\n" * 450_000)

    assert spec.manifests_gzip
    assert artifact.unpack(artifact.pack(spec).blobs[1]) == spec


def test_inline_manifests_are_the_same_release_after_the_round_trip():
    spec = TemplateSpec(package="greeter", version="1.0.0", manifests=SETTINGS.strip())

    assert artifact.same_release(artifact.unpack(artifact.pack(spec).blobs[1]), spec)
    assert not artifact.same_release(spec.model_copy(update={"cluster_scoped": True}), spec)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([SPEC, ("../app.yaml", b"")], "escapes its folder with '../app.yaml'"),
        ([SPEC, ("a/../../app.yaml", b"")], "escapes its folder"),
        ([SPEC, ("/app.yaml", b"")], "escapes its folder"),
        ([SPEC, special(tarfile.SYMTYPE)], "the link 'app.yaml'"),
        ([SPEC, special(tarfile.LNKTYPE)], "the link 'app.yaml'"),
        ([SPEC, special(tarfile.FIFOTYPE)], "not a plain file"),
        ([SPEC, SPEC], "twice"),
        ([(f"{n}.yaml", b"") for n in range(2049)], "more than 2048 entries"),
        ([("app.yaml", b"")], "holds no template.yaml"),
        ([SPEC, ("app.yaml", b"\xff")], "not UTF-8"),
        ([SPEC, ("a\n--- # outlast jinja: b", b"")], "control character"),
        ([("template.yaml", b'{"package": "greeter", "version": "1.0"}')], "version: must be a SemVer"),
    ],
)
def test_a_bad_archive_is_refused_with_its_cause(entries, cause):
    with pytest.raises(BadContent, match=cause):
        artifact.unpack(archive(*entries))


def test_a_damaged_archive_is_refused_and_never_crashes():
    generator, tar = random.Random(7), gzip.decompress(archive(SPEC, ("é.yaml.j2", SETTINGS.encode())))
    refused = 0
    for _ in range(300):
        damaged = bytearray(tar[: generator.choice([len(tar), generator.randrange(3000)])] or b"x")
        damaged[generator.randrange(min(len(damaged), 3000))] = generator.randrange(256)
        try:
            artifact.unpack(gzip.compress(damaged, 1))
        except BadContent:
            refused += 1
    assert refused > 100


def test_an_archive_that_expands_past_the_limit_is_not_expanded():
    bomb = gzip.compress(bytes(4 * limits.MIB)) * 256
    tracemalloc.start()
    try:
        with pytest.raises(BadContent, match="expands past the limit of 10 MiB"):
            artifact.unpack(bomb)
        assert tracemalloc.get_traced_memory()[1] < 3 * limits.ARCHIVE_BYTES
    finally:
        tracemalloc.stop()


def test_a_layer_past_the_limit_is_not_downloaded(ask, front, repository):
    manifest = repository.manifest(repository.release("1.0.0"))
    manifest["layers"][0]["size"] = limits.ARCHIVE_BYTES + 1
    repository.put_manifest("1.0.0", json.dumps(manifest).encode())

    with pytest.raises(BadContent, match="past the limit"):
        ask(pull, front.host)
    assert not any(manifest["layers"][0]["digest"] in path for path in front.downloads())


@pytest.mark.parametrize("part", ["config", "layer"])
def test_an_altered_blob_is_refused(ask, front, repository, part):
    manifest = repository.manifest(repository.release("1.0.0"))
    front.alter((manifest["config"] if part == "config" else manifest["layers"][0])["digest"])

    with pytest.raises(Altered, match=r"the blob sha256:\w+ was altered"):
        ask(pull, front.host)


def test_another_manifest_under_the_same_digest_is_refused(ask, front, repository):
    repository.release("1.0.0")
    other = Answer(200, json.dumps(repository.manifest(repository.release("2.0.0"))).encode())
    front.intercept = lambda asked: other if "/manifests/sha256:" in asked.path else None

    with pytest.raises(Altered, match=r"the manifest sha256:\w+ was altered"):
        ask(pull, front.host)


def test_images_and_other_artifacts_are_named_for_what_they_are(ask, repository, tmp_path):
    (tmp_path / "layer.tar.gz").write_bytes(archive(SPEC))
    run("crane", "append", "--new_layer", tmp_path / "layer.tar.gz", "--new_tag", f"{repository}:1.0.0")
    with pytest.raises(BadContent, match="it is a container image, not an outlast template"):
        ask(pull)

    run("crane", "index", "append", "--manifest", f"{repository}:1.0.0", "--tag", f"{repository}:1.0.0")
    with pytest.raises(BadContent, match="it is a container image index"):
        ask(pull)

    run(
        "oras",
        "push",
        "--plain-http",
        "--artifact-type",
        "text/sbom",
        f"{repository}:1.0.0",
        "layer.tar.gz",
        cwd=tmp_path,
    )
    with pytest.raises(BadContent, match="it is of type text/sbom"):
        ask(pull)
