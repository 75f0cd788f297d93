import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from outlast.api.errors import AuthenticationFailed, Unreachable, VerificationFailed
from outlast.api.source import key_fingerprint
from outlast.registry.cosign import Verifier
from outlast.registry.keys import load_keys
from testkit.registries.front import Answer, Front
from testkit.registries.programs import FORMATS, Signer, run
from testkit.registries.repositories import Repository

KEY_TYPES = {
    "rsa": lambda: rsa.generate_private_key(65537, 2048),
    "p384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "p521": lambda: ec.generate_private_key(ec.SECP521R1()),
}


@pytest.fixture
def verify(ask):
    def verify(reference, *signers, verifier=None, **where):
        verifier = verifier or Verifier(load_keys([signer.public_key for signer in signers]))
        return ask(lambda client: verifier.verify(client, reference.partition("@")[2]), **where)

    return verify


@pytest.mark.parametrize("format", FORMATS)
def test_any_one_key_suffices_and_a_wrong_one_does_not(verify, repository, signer, stranger, format):
    reference = repository.release("1.0.0")
    with pytest.raises(VerificationFailed, match=r"^it is not signed$"):
        verify(reference, signer)

    stranger.sign(reference, format=format)
    with pytest.raises(VerificationFailed, match=r"^its signature is by none of the keys$"):
        verify(reference, signer)
    assert verify(reference, signer, stranger) == key_fingerprint(stranger.public_key)

    signer.sign(reference, format=format)
    assert verify(reference, signer) == key_fingerprint(signer.public_key)
    assert [tag.endswith(".sig") for tag in repository.tags()[1:]] == [format == "tag"]


def test_a_bundle_is_found_through_the_referrers_api(verify, crane, repository, signer):
    with Front(crane.host, referrers=True) as front:
        reference = Repository(front.host, repository.name).release("1.0.0")
        signer.sign(reference)

        assert repository.tags() == ["1.0.0"], "cosign fell back to a tag"
        assert verify(reference, signer, host=front.host) == key_fingerprint(signer.public_key)


@pytest.mark.parametrize("format", FORMATS)
def test_a_signature_copied_from_another_artifact_is_refused(verify, repository, signer, format):
    good, bad = repository.release("1.0.0"), repository.release("2.0.0")
    signer.sign(good, format=format)
    verifier = Verifier(load_keys([signer.public_key]))
    repository.copy_signatures(good, bad)

    with pytest.raises(VerificationFailed, match=f"made for another artifact, {good.partition('@')[2][:19]}"):
        verify(bad, verifier=verifier)
    assert verify(good, verifier=verifier)


def test_an_attestation_is_not_a_signature(verify, repository, signer):
    reference = repository.release("1.0.0")
    signer.attest(reference)

    with pytest.raises(VerificationFailed, match="an attestation, which is not a signature"):
        verify(reference, signer)


def test_a_claim_rewritten_for_another_artifact_is_refused(verify, repository, signer):
    good, bad = repository.release("1.0.0"), repository.release("2.0.0")
    signer.sign(good, format="tag")
    old, new = (reference.partition("@sha256:")[2] for reference in (good, bad))
    manifest = repository.manifest(f"sha256-{old}.sig")
    claim = run("crane", "blob", f"{repository}@{manifest['layers'][0]['digest']}")
    manifest["layers"][0] |= repository.put_blob(claim.replace(old, new).encode())
    repository.put_manifest(f"sha256-{new}.sig", json.dumps(manifest).encode())

    with pytest.raises(VerificationFailed, match="by none of the keys"):
        verify(bad, signer)


def test_a_broken_signature_hides_no_good_one(verify, front, repository, signer):
    reference = repository.release("1.0.0")
    signer.sign(reference, format="tag")
    front.alter(repository.manifest(repository.tags()[1])["layers"][0]["digest"])
    with pytest.raises(VerificationFailed, match=r"in its signature, the blob \S+ was altered"):
        verify(reference, signer, host=front.host)

    signer.sign(reference, format="bundle")
    assert verify(reference, signer, host=front.host)


@pytest.mark.parametrize("path", [".sig", "/referrers/", "/blobs/"])
def test_a_failed_request_is_not_taken_for_a_missing_signature(verify, front, repository, signer, path):
    reference = repository.release("1.0.0")
    signer.sign(reference)
    front.intercept = lambda asked: Answer(500) if path in asked.path else None

    with pytest.raises(Unreachable, match="HTTP 500"):
        verify(reference, signer, host=front.host)


@pytest.mark.parametrize("api", [True, False])
def test_a_signature_made_in_oci_1_1_mode_is_verified(verify, crane, repository, signer, stranger, api):
    with Front(crane.host, referrers=api) as front:
        reference = Repository(front.host, repository.name).release("1.0.0")
        signer.sign_as_referrer(reference)

        assert not any(tag.endswith(".sig") for tag in repository.tags())
        assert verify(reference, signer, host=front.host) == key_fingerprint(signer.public_key)
        with pytest.raises(VerificationFailed, match="by none of the keys"):
            verify(reference, stranger, host=front.host)


@pytest.mark.parametrize("format", FORMATS)
def test_a_refused_signature_is_not_pulled_again_and_a_new_one_is_seen(
    verify, front, repository, signer, stranger, format
):
    reference, verifier = repository.release("1.0.0"), Verifier(load_keys([signer.public_key]))
    stranger.sign(reference, format=format)
    for _ in range(2):
        front.log.clear()
        with pytest.raises(VerificationFailed, match="by none of the keys"):
            verify(reference, verifier=verifier, host=front.host)

    assert [asked.path for asked in front.log if asked.method == "GET" and "/referrers/" not in asked.path] == []
    signer.sign(reference, format=format)
    assert verify(reference, verifier=verifier, host=front.host)


def test_a_registry_may_answer_403_for_what_it_lacks(verify, front, repository, signer):
    reference = repository.release("1.0.0")
    front.intercept = lambda asked: Answer(403) if front.forward(asked).status == 404 else None
    with pytest.raises(VerificationFailed, match=r"^it is not signed$"):
        verify(reference, signer, host=front.host)

    signer.sign(reference)
    assert verify(reference, signer, host=front.host)


@pytest.mark.parametrize("denied", ["/manifests/sha256-", "/manifests/ /referrers/"])
def test_a_real_refusal_is_not_taken_for_a_missing_signature(verify, front, repository, signer, denied):
    reference = repository.release("1.0.0")
    if " " not in denied:
        signer.sign(reference, format="tag")
    front.intercept = lambda asked: Answer(403) if any(part in asked.path for part in denied.split()) else None

    with pytest.raises(AuthenticationFailed):
        verify(reference, signer, host=front.host)


def test_any_sign_that_there_is_no_referrers_api_leads_to_the_tag(verify, front, repository, signer):
    reference = repository.release("1.0.0")
    signer.sign(reference)

    for answer in (Answer(200, b"<html>Welcome</html>"), Answer(403), Answer(501)):
        front.intercept = lambda asked, answer=answer: answer if "/referrers/" in asked.path else None
        assert verify(reference, signer, host=front.host), answer


def test_a_signature_survives_mirroring(verify, repository, signer):
    reference = repository.release("1.0.0")
    signer.sign(reference)
    run("oras", "cp", "-r", "--from-plain-http", "--to-plain-http", f"{repository}:1.0.0", f"{repository}-mirror:1.0.0")

    assert verify(reference, signer, name=f"{repository.name}-mirror")


@pytest.mark.parametrize("type", KEY_TYPES)
def test_imported_keys(verify, repository, tmp_path, type):
    pem = KEY_TYPES[type]().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    signer = Signer(tmp_path / "key", pem)
    for major, format in enumerate(FORMATS):
        reference = repository.release(f"{major}.0.0")
        signer.sign(reference, format=format)
        assert verify(reference, signer) == key_fingerprint(signer.public_key), format


def test_keys_are_read_as_people_paste_them(signer):
    keys = load_keys([signer.public_key, "\ufeff" + signer.public_key.replace("\n", "\r\n"), signer.public_key.strip()])

    assert len({key.key.public_numbers().x for key in keys}) == 1


@pytest.mark.parametrize(
    ("pem", "cause"),
    [("cosign.pub", "is not an ECDSA"), ("-----BEGIN ENCRYPTED SIGSTORE PRIVATE KEY-----", "is a private key")],
)
def test_a_bad_key_is_named(signer, pem, cause):
    with pytest.raises(VerificationFailed, match=rf"publicKeys\[1\] {cause}"):
        load_keys([signer.public_key, pem])
