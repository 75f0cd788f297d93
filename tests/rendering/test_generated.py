import base64
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from outlast.rendering import generated

DAY = 86400
NOW = 1_800_000_000.0
PASSWORDS = """
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData:
  password: {{ secret("db", 24) }}
  url: postgres://app:{{ secret("db") }}@db/{{ secret("inner") }}?ssl
"""
TLS = """
{% set tls = certificate("serving", values.hosts | default(["web.team.svc"])) %}
apiVersion: v1
kind: Secret
metadata: {name: tls}
stringData:
  tls.crt: {{ tls.cert }}
  tls.key: {{ tls.key }}
  {% if values.ca | default(true) %}ca: {{ tls.ca }}{% endif %}
---
{apiVersion: a.org/v1, kind: Hook, metadata: {name: h}, caBundle: {{ tls.ca | b64encode }} }
"""


def text(secret, key):
    return base64.b64decode(secret["data"][key]).decode()


def verify(serving, trusted, now, host="web.team.svc"):
    store = Store(x509.load_pem_x509_certificates(trusted["ca:serving"].encode()))
    verifier = (
        PolicyBuilder().store(store).time(datetime.fromtimestamp(now, UTC)).build_server_verifier(x509.DNSName(host))
    )
    verifier.verify(x509.load_pem_x509_certificate(serving["crt:serving"].encode()), [])


def test_a_secret_is_made_once_and_can_be_read_back(rendering):
    first = rendering(PASSWORDS)
    password = text(first.objects[0], "password")
    assert len(password) == 24
    assert f":{password}@" in text(first.objects[0], "url")
    assert {password, first.objects[0]["data"]["password"]} <= set(first.sensitive)
    assert rendering(PASSWORDS).generated != first.generated
    assert generated.read_back(first.objects[0]) == first.generated
    assert rendering(PASSWORDS, generated=first.generated).objects == first.objects


def test_a_password_that_helm_made_is_preferred(rendering):
    [rendered] = rendering(PASSWORDS).objects
    data = {"password": generated.encode("admin"), "url": generated.encode("mysql://another/shape/of/address" * 9)}
    assert generated.prefer_live(rendered, {"metadata": {}, "data": data}) == {"secret:db": "admin"}


@pytest.mark.parametrize("annotation", ["{", "[]", '{"secret:a": 1}', '{"secret:a": ["gone", 0, 0]}'])
def test_a_damaged_annotation_reads_back_nothing(annotation):
    assert generated.read_back({"metadata": {"annotations": {"outlast.dev/generated": annotation}}}) == {}


@pytest.mark.parametrize("held", [{}, {"secret:db": "Xk29fhq1"}])
def test_rotating_one_value_and_refreshing_equals_rendering_again(rendering, held):
    manifests = PASSWORDS + "---" + TLS
    old = rendering(manifests, generated=held)
    assert generated.names(old.generated) == ["db", "inner", "serving"]
    new = rendering(manifests, generated=generated.forget(generated.forget(old.generated, "db"), "serving"))
    changed = {id for id in old.generated if old.generated[id] != new.generated[id]}
    assert changed == {"secret:db", "crt:serving", "key:serving"}
    assert generated.refresh(old.objects, old.generated, new.generated) == new.objects


def test_refreshing_an_adopted_plain_word_leaves_other_words_alone(rendering):
    old = rendering(PASSWORDS, generated={"secret:db": "postgres"})
    [secret] = generated.refresh(old.objects, old.generated, {"secret:db": "new"})
    assert text(secret, "password") == "new"
    assert text(secret, "url").startswith("postgres://")


@pytest.mark.parametrize("record_lost", [False, True])
def test_old_and_new_certificates_verify_against_old_and_new_bundles_for_decades(rendering, record_lost):
    first = rendering(TLS)
    objects, old = first.objects, generated.read_back(first.objects[0]) if record_lost else first.generated
    assert generated.renew(old, NOW + 200 * DAY) == old
    for _ in range(30):
        now = generated.renew_at(old)
        new = generated.renew(old, now)
        assert new != old
        assert generated.renew_at(new) > now
        for serving in (old, new):
            for trusted in (old, new):
                verify(serving, trusted, now + DAY)
        objects, old = generated.refresh(objects, old, new), new
        assert objects == rendering(TLS, generated=new, now=now).objects
    assert now > NOW + 15 * 365 * DAY


def test_a_certificate_whose_ca_is_lost_is_kept_and_trusted(rendering):
    first = rendering(TLS, {"ca": False})
    again = rendering(TLS, {"ca": False}, generated=generated.read_back(first.objects[0]))
    assert again.objects[0] == first.objects[0]
    assert first.generated["crt:serving"] in base64.b64decode(again.objects[1]["caBundle"]).decode()


def test_an_adopted_certificate_that_is_its_own_bundle_is_renewed_in_the_right_places(rendering):
    made = rendering(TLS).generated
    adopted = {
        "crt:serving": made["crt:serving"],
        "key:serving": made["key:serving"],
        "ca:serving": made["crt:serving"],
    }
    first = rendering(TLS, generated=adopted)
    now = generated.renew_at(first.generated)
    new = generated.renew(first.generated, now)
    assert generated.refresh(first.objects, first.generated, new) == rendering(TLS, generated=new, now=now).objects


def test_new_names_an_expired_certificate_or_a_broken_one_get_a_new_one(rendering):
    old = rendering(TLS).generated
    verify(rendering(TLS, {"hosts": ["new.team.svc"]}, generated=old).generated, old, NOW, "new.team.svc")
    later = NOW + 20 * 365 * DAY
    for held, now in ((old, later), (old | {"key:serving": "x"}, NOW), ({"crt:serving": "x"}, NOW)):
        new = rendering(TLS, generated=held, now=now).generated
        assert new["crt:serving"] != held["crt:serving"]
        verify(new, new, now)


def test_redaction_hides_secrets_without_garbling_other_words():
    assert generated.redact("a: invalid hunter22x", ["a", "hunter22"]) == "<hidden>: invalid <hidden>x"


@pytest.mark.parametrize(
    ("part", "known", "unknown"),
    [
        pytest.param("key", "2a8648ce3d030107", "2a8648ce3d030106", id="a key on an unknown curve"),
        pytest.param("crt", "2a8648ce3d030107", "2a8648ce3d030106", id="a certificate on an unknown curve"),
        pytest.param("crt", "a003020102", "a003020107", id="an unknown version of X.509"),
    ],
)
def test_an_adopted_certificate_that_cannot_be_read_gets_a_new_one(rendering, part, known, unknown):
    held = rendering(TLS).generated
    first, *body, last = held[f"{part}:serving"].splitlines()
    changed = base64.b64decode("".join(body)).replace(bytes.fromhex(known), bytes.fromhex(unknown), 1)
    held[f"{part}:serving"] = f"{first}\n{base64.encodebytes(changed).decode()}{last}\n"
    new = rendering(TLS, generated=held).generated
    assert new["crt:serving"] != held["crt:serving"]
    verify(new, new, NOW)
