"""What a chart makes at random stays, and what it makes from values follows them."""

import base64
import re
import subprocess
import time

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from outlast.rendering.helm import renewal
from outlast.rendering.pki import has_signed
from testkit.charts import chart, write_chart
from testkit.clusters.tools import tool

DAY = 86400


def secret(name="s", **data):
    lines = "".join(f"  {key}: {{{{ {value} | toString | b64enc }}}}\n" for key, value in data.items())
    return f"apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\ndata:\n{lines}"


def texts(objects, name="s"):
    (obj,) = (each for each in objects if each["metadata"]["name"] == name)
    return {key: base64.b64decode(value).decode() for key, value in obj["data"].items()}


def pod_annotations(rendering):
    (workload,) = (obj for obj in rendering.objects if obj["kind"] == "Deployment")
    return workload["spec"]["template"]["metadata"]["annotations"]


WORKLOAD = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations:
        checksum/secret: {{ include (print .Template.BasePath "/secret.yaml") . | sha256sum | quote }}
    spec: {containers: [{name: web, image: app}]}
"""
LOOKED_UP = (
    '(dig "data" "password" "" (lookup "v1" "Secret" .Release.Namespace "s") | b64dec | default (randAlphaNum 12))'
)


def test_every_kind_of_random_value_stays(render):
    kinds = secret(
        plain="randAlphaNum 16",
        piped="20 | randAscii",
        short="randNumeric 1",
        number="randInt 0 1000",
        uuid="uuidv4",
        raw="randBytes 24",
        mangled="randAlpha 30 | sha256sum | trunc 20 | upper",
        mixed='printf "%s!%s" (randAlpha 4) (randNumeric 4) | shuffle',
        hashed='htpasswd "admin" "pw"',
        key='genPrivateKey "ecdsa"',
        time='now | date "2006-01-02T15:04:05.000000"',
        indirect="tpl .Values.template .",
        quoted='tpl "{{ randAlpha 9 }}" .',
    )
    name = (
        'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: "c-{{ randAlpha 5 | lower }}"}\ndata: {a: x{{ .Values.a }} }'
    )
    random = chart({"s.yaml": kinds, "c.yaml": name})
    first = render(random, {"a": 1, "template": "{{ uuidv4 }}"})
    second = render(random, {"a": 2, "template": "{{ uuidv4 }}"}, after=first)
    assert texts(second.objects) == texts(first.objects)
    assert second.objects[0] == first.objects[0] | {"data": {"a": "x2"}}
    assert texts(first.objects)["plain"] in first.sensitive
    assert not any(re.search("qz[a-z][0-9]*zq", text) for text in texts(first.objects).values())
    assert texts(render(random, {"template": ""}).objects)["plain"] != texts(first.objects)["plain"]


def test_a_field_that_mixes_random_text_with_values_follows_the_values_and_keeps_the_text(render):
    text = "{{ $p := randAlphaNum (int .Values.length) }}" + secret(
        password="$p",
        url='printf "db://%s:%s@%s/shop" .Values.user $p .Values.host',
        glued='printf "%s%s%s" .Values.user $p .Values.host',
        nested='printf `{"auth": "%s"}` (printf "%s:%s" .Values.user $p | b64enc)',
        digest='printf "host = %s\\nsalt = %s\\n" .Values.host (randAlpha 9 | sha1sum)',
        htpasswd="htpasswd .Values.user .Values.pw",
        hashed="sha1sum $p",
        bcrypt="bcrypt .Values.host",
    )
    text += "{{ if .Values.more }}  copy: {{ $p | b64enc }}{{ end }}"
    mixed = chart(text, {"user": "ann", "host": "one", "pw": "x", "length": 16})
    first = render(mixed)
    before = texts(first.objects)
    after = texts(render(mixed, {"user": "bob", "host": "two", "length": 20, "more": True}, after=first).objects)
    password = before["password"]
    assert after.pop("bcrypt") != before["bcrypt"]
    assert after == {
        "password": password,
        "copy": password,
        "hashed": before["hashed"],
        "url": f"db://bob:{password}@two/shop",
        "glued": f"bob{password}two",
        "nested": f'{{"auth": "{base64.b64encode(f"bob:{password}".encode()).decode()}"}}',
        "digest": before["digest"].replace("one", "two"),
        "htpasswd": before["htpasswd"].replace("ann:", "bob:"),
    }
    assert texts(render(mixed, {"pw": "y"}, after=first).objects)["htpasswd"] != before["htpasswd"]


def test_each_item_of_a_list_keeps_its_own_value_when_another_is_put_before_it(render):
    text = '{{ $all := "" }}{{ range .Values.users }}{{ $all = printf "%s%s=%s\\n" $all . (randAlpha 12) }}{{ end }}'
    listed = chart(text + secret(users="$all"))
    first = render(listed, {"users": ["bob", "eve"]})
    after = texts(render(listed, {"users": ["ann", "bob", "eve"]}, after=first).objects)["users"]
    assert after.endswith(texts(first.objects)["users"]) and len(set(re.findall("=(.*)", after))) == 3


def test_a_value_that_is_given_later_replaces_the_random_one(render):
    optional = chart(secret(password=".Values.password | default (randAlpha 12)"))
    assert texts(render(optional, {"password": "mine"}, after=render(optional)).objects) == {"password": "mine"}


@pytest.mark.parametrize("password", ["randAlphaNum 12", LOOKED_UP])
def test_a_checksum_over_random_text_changes_only_with_the_values_in_it(render, password):
    summed = chart({"secret.yaml": secret(password=password, host=".Values.host"), "web.yaml": WORKLOAD}, {"host": "a"})
    first = render(summed)
    second = render(summed, {"replicas": 2}, after=first)
    third = render(summed, {"replicas": 3}, after=second)
    moved = render(summed, {"host": "b"}, after=third)
    assert pod_annotations(first) == pod_annotations(second) == pod_annotations(third) != pod_annotations(moved)
    assert texts(moved.objects) == texts(first.objects) | {"host": "b"}


@pytest.mark.parametrize("password", ["randAlphaNum 12", LOOKED_UP])
def test_adoption_keeps_what_helm_made(render, tmp_path, password):
    made = secret(password=password, url='printf "db://%s@%s" (randAlpha 8) .Values.host', hash='bcrypt "x"')
    templates = {"secret.yaml": made, "web.yaml": WORKLOAD}
    command = [tool("helm"), "template", "web", write_chart(tmp_path, templates, {"host": "a"})]
    live = list(yaml.safe_load_all(subprocess.run(command, capture_output=True, check=True).stdout))
    adopted = render(chart(templates, {"host": "a"}), live=live)
    later = render(chart(templates, {"host": "a"}), {"replicas": 2}, after=adopted)
    assert texts(adopted.objects) == texts(later.objects) == texts(live)
    assert pod_annotations(adopted) == pod_annotations(later) == live[1]["spec"]["template"]["metadata"]["annotations"]
    moved = render(chart(templates, {"host": "b"}), live=live)
    assert texts(moved.objects)["url"] == texts(live)["url"].replace("@a", "@b")


def test_what_lookup_finds_is_not_taken_for_random(render):
    counted = 'dig "data" "count" "" (lookup "v1" "Secret" "shop" "s") | b64dec | atoi | add1'
    counter = chart(secret(password="randAlpha 12", count=counted, upgrade=".Release.IsUpgrade"))
    first = render(counter)
    third = render(counter, after=render(counter, after=first))
    assert texts(third.objects) == texts(first.objects) | {"count": "3", "upgrade": "true"}


def test_a_chart_that_fails_when_pinned_still_keeps_its_values(render):
    text = '{{ $p := randAlpha 16 }}{{ if ne (len $p) 16 }}{{ fail "short" }}{{ end }}'
    picky = chart(text + secret(url='printf "db://u:%s@%s" $p .Values.host'))
    first = render(picky, {"host": "a"})
    after = texts(render(picky, {"host": "b"}, after=first).objects)
    assert after["url"] == texts(first.objects)["url"].replace("@a", "@b")


# Keys of ECDSA, since making one of RSA takes most of a second.
SIGNED = """
{{ $ca := genCAWithKey "shop-ca" 365 (genPrivateKey "ecdsa") }}
{{ $cert := genSignedCertWithKey "web" nil (list .Values.host) 365 $ca (genPrivateKey "ecdsa") }}
"""
SELF_SIGNED = '{{ $cert := genSelfSignedCert "web" nil (list .Values.host) 365 }}{{ $ca := $cert }}\n'
TRUSTING = """---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hook}
webhooks: [{name: a.example.org, clientConfig: {caBundle: {{ $ca.Cert | b64enc }} }}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: trust}
data:
  config.yaml: |
    ca: |
      {{- $ca.Cert | trim | nindent 6 }}
    after: true
"""
PAIR = secret(crt="$cert.Cert", key="$cert.Key")


def parts(objects):
    """The serving certificate, and the CAs that trust it."""
    pair, by_kind = texts(objects), {obj["kind"]: obj for obj in objects}
    leaf = x509.load_pem_x509_certificates(pair["crt"].encode())[0]
    assert load_pem_private_key(pair["key"].encode(), None).public_key() == leaf.public_key()
    bundle = base64.b64decode(by_kind["ValidatingWebhookConfiguration"]["webhooks"][0]["clientConfig"]["caBundle"])
    nested = yaml.safe_load(by_kind["ConfigMap"]["data"]["config.yaml"])
    assert nested == {"ca": bundle.decode(), "after": True}
    return leaf, x509.load_pem_x509_certificates(bundle)


def trusts(bundle, leaf):
    return any(has_signed(ca, leaf) for ca in bundle)


def test_values_stay_when_a_change_makes_a_chart_fail_when_pinned_and_when_that_is_undone(render):
    picky = "{{ if .Values.picky }}{{ $_ := buildCustomCert (b64enc $ca.Cert) (b64enc $ca.Key) }}{{ end }}\n"
    served = chart(SIGNED + picky + PAIR + TRUSTING + "---\n" + secret("p", p="randAlpha 9"), {"host": "a.example.org"})
    first = latest = render(served)
    for is_picky in (True, True, False):
        latest = render(served, {"picky": is_picky}, after=latest)
        assert parts(latest.objects) == parts(first.objects) and texts(latest.objects, "p") == texts(first.objects, "p")


def test_certificates_stay_and_are_replaced_together_when_a_name_changes(render):
    served = chart(SIGNED + PAIR + TRUSTING, {"host": "a.example.org"})
    first = render(served)
    assert render(served, {"other": 1}, after=first).objects == first.objects
    assert render(served, live=first.objects).objects == first.objects
    leaf, bundle = parts(render(served, {"host": "b.example.org"}, after=first).objects)
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.DNSName) == ["b.example.org"] and trusts(bundle, leaf)


@pytest.mark.parametrize("making", [SIGNED, SELF_SIGNED])
def test_a_certificate_is_renewed_in_steps_that_each_verify_against_the_one_before(render, making):
    served = chart(making + PAIR + TRUSTING, {"host": "a.example.org"})
    first = render(served)
    state, original = renewal.Renewed(first.objects, first.memory, [], []), parts(first.objects)[0]
    assert renewal.renew(state.objects, state.memory, [], time.time() + 200 * DAY) == state
    for _ in range(3):
        now = renewal.due_times(state.memory, state.steps)[0]
        old_leaf, old_bundle = parts(state.objects)
        assert now < old_leaf.not_valid_after_utc.timestamp()
        state = renewal.renew(state.objects, state.memory, state.steps, now)
        leaf, bundle = parts(state.objects)
        assert trusts(bundle, leaf) and trusts(old_bundle, leaf) and trusts(bundle, old_leaf)
        assert render(served, {"other": 1}, after=state).objects == state.objects
        first_end = min(end for _, end in renewal.periods(state.memory, state.steps))
        assert abs(first_end - leaf.not_valid_after_utc.timestamp()) < DAY, "a CA that only has to go raises no alert"
    assert (len(bundle), state.steps) == (1, []) and renewal.due_times(state.memory, [])[0] > now + 200 * DAY
    assert leaf.public_key() != original.public_key() and type(leaf.public_key()) is type(original.public_key())
    assert leaf.subject == original.subject and all(
        each in list(leaf.extensions) for each in original.extensions if "Identifier" not in type(each.value).__name__
    )


def test_a_certificate_whose_ca_is_not_kept_is_made_anew_by_a_render_when_it_is_due(render):
    orphan = chart(SIGNED + PAIR, {"host": "a.example.org"})
    first = render(orphan)
    step, (due,) = renewal.due_times(first.memory, [])
    assert [round((end - start) / DAY) for start, end in renewal.periods(first.memory, [])] == [365]
    assert not list(renewal.periods(render(chart(secret(p="randAlpha 9")), after=first).memory, []))
    assert step is None and render(orphan, after=first, now=due - 1).objects == first.objects
    assert texts(render(orphan, after=first, now=due).objects)["crt"] != texts(first.objects)["crt"]


def test_a_record_of_this_release_keeps_its_values(render):
    """The ids and shapes are stored, so they must never change."""
    stored = chart(secret(plain="randAlphaNum 9", id="uuidv4", hash='htpasswd "a" "b"', sum="randBytes 4 | sha1sum"))
    assert {id: [piece[1:] for piece in pieces] for id, pieces in render(stored).memory.items()} == {
        "be785e1ec82ff3fc3baa13ba": [["79b8f4dbe21e938d3b0d499a", ""]],
        "19a03f27802f56e7b0392751": [["16e8f91c8567b298c663347d", ""]],
        "8432ef2254871a86d199b6d9": [["7d0c6213439ba957556dd6fe", "a:"]],
        "8c7c7314121eaa760364a6bf": [["906103ecc53bfbde866cf8db", ""]],
    }
