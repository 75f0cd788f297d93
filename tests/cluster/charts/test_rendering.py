"""Operands of charts, with the real helm reading a real API server through the view."""

import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from outlast.api import labels
from testkit.charts import chart, write_chart
from testkit.clusters.tools import tool
from testkit.harness.looking import history, record_of, secret_value
from testkit.harness.waiting import eventually

SECRET = """
    {{- $found := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
    {{- if and .Release.IsUpgrade (not $found) }}{{ fail "an upgrade needs the password" }}{{ end }}
    apiVersion: v1
    kind: Secret
    metadata: {name: {{ .Release.Name }} }
    data:
      found: {{ dig "data" "found" (randAlphaNum 20 | b64enc) $found }}
      random: {{ randAlphaNum 20 | b64enc }}
"""
WORKLOAD = """
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: {{ .Release.Name }}
      annotations: {note: "{{ required "give a note" .Values.note }} {{ .Release.IsUpgrade }}"}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata:
          labels: {app: web}
          annotations: {checksum/secret: "{{ include (print .Template.BasePath "/secret.yaml") . | sha256sum }}"}
        spec:
          containers: [{name: web, image: "app:1", envFrom: [{secretRef: {name: {{ .Release.Name }} }}]}]
"""
APP = {"secret.yaml": SECRET, "web.yaml": WORKLOAD}
VALUES = {"note": "first"}


@pytest.fixture
def offer(publish, namespace):
    return lambda chart, **spec: publish(None, chart=chart, allowedNamespaces=[namespace], **spec)


def note(operand):
    return operand.object("Deployment")["metadata"]["annotations"]["note"]


def running(operand):
    return operand.object("Secret")["data"], operand.object("Deployment")["spec"]["template"], operand.pod_uids()


def test_a_change_of_values_keeps_passwords_and_pods_and_a_refused_one_stops_no_repair(cluster, offer, create_operand):
    hello = create_operand(offer(chart(APP, VALUES)))
    hello.wait("Ready")
    before = running(hello)
    assert note(hello) == "first false"
    hello.patch(values={"note": "second"})
    hello.wait("Ready")
    assert note(hello) == "second true" and running(hello) == before

    hello.patch(values={"note": ""})
    hello.wait("Rendered", "False", "InvalidValues", "app/templates/web.yaml:5: give a note")
    cluster.delete("Secret", hello.name, hello.namespace)
    eventually(lambda: running(hello) == before)


def test_diff_shows_a_change_of_values_and_nothing_random(cluster, offer, create_operand):
    hello = create_operand(offer(chart(APP, VALUES)))
    hello.wait("Ready")
    changed = hello.get()
    changed["spec"]["values"] = {"note": "second"}
    shown = cluster.outlast("diff", "-", input=json.dumps(changed), check=False).stdout
    assert "second true" in shown and "Secret" not in shown
    assert not [line for line in shown.splitlines() if line.startswith(("+", "-")) and "checksum" in line]


def test_a_lost_record_loses_no_random_value(cluster, offer, create_operand):
    hello = create_operand(offer(chart(APP, VALUES)))
    hello.wait("Ready")
    before = running(hello)
    cluster.delete("Secret", record_of(hello)["metadata"]["name"], labels.STATE_NAMESPACE)
    hello.patch(values={"note": "second"})
    eventually(lambda: note(hello) == "second true")
    assert running(hello) == before


def test_adopting_a_release_is_an_upgrade_that_keeps_its_values_and_pods(
    cluster, namespace, offer, create_operand, tmp_path
):
    cluster.run([tool("helm"), "install", "hello", write_chart(tmp_path, APP, VALUES), "-n", namespace])
    pods = eventually(lambda: {pod["metadata"]["uid"] for pod in cluster.list("Pod", namespace)})
    data = cluster.get("Secret", "hello", namespace)["data"]
    template = cluster.get("Deployment", "hello", namespace)["spec"]["template"]
    hello = create_operand(offer(chart(APP, VALUES)), adopt=True)
    hello.wait("Ready")
    assert note(hello) == "first true" and running(hello) == (data, template, pods)
    hello.patch(values={"note": "second"})
    hello.wait("Ready")
    assert note(hello) == "second true" and running(hello) == (data, template, pods)


PEEKING = """
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: seen}
    data:
      names: >-
        {{ range $at := .Values.places }}{{ with lookup "v1" $at.kind $at.namespace $at.name }}
        {{- range .items | default (list .) }}{{ if .metadata }}{{ .metadata.name }} {{ end }}{{ end }}
        {{- end }}{{ end }}.
"""


@pytest.mark.parametrize("how", ["open", "wrapped", "wrapped and adopting"])
def test_lookup_finds_only_what_the_chart_may_see(cluster, namespace, create_namespace, offer, create_operand, how):
    elsewhere, watched = create_namespace("other"), {labels.WATCH: "true"}
    forged = labels.owner_labels(namespace, "hello")
    made = [(namespace, "watched", watched), (namespace, "private", {})]
    for where, name, marks in (*made, (elsewhere, "foreign", watched), (elsewhere, "forged", forged)):
        metadata = {"name": name, "namespace": where, "labels": marks}
        cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
    places = [
        *(("Secret", namespace, name) for name in ("watched", "private", "")),
        *(("Secret", elsewhere, name) for name in ("foreign", "forged", "")),
        ("Secret", labels.STATE_NAMESPACE, ""),
        ("Namespace", "", "default"),
        *([] if how == "open" else [("Secret", "", ""), ("Node", "", ""), ("ConfigMap", namespace, "")]),
    ]
    values = {"places": [dict(zip(("kind", "namespace", "name"), place, strict=True)) for place in places]}
    if how == "open":
        hello = create_operand(offer(chart(PEEKING)), values=values)
    else:
        template = offer(
            chart(PEEKING, wrapper="places: {{ values.places }}"), parameters={"properties": {"places": {}}}
        )
        hello = create_operand(template, values=values, adopt="adopting" in how)
    hello.wait("Ready")
    hello.reconcile()
    hello.wait("Ready")
    seen = set(hello.object("ConfigMap", "seen")["data"]["names"].split()) - {"."}
    assert seen == ({"watched", "private", "foreign", "forged", "default"} if how == "open" else {"watched", "seen"})


def test_crds_are_applied_before_their_resources_upgraded_and_left_behind(cluster, token, offer, create_operand, grant):
    group = f"{token}.example.org"
    grant(group, "widgets")

    def version(description):
        crd = f"""
            apiVersion: apiextensions.k8s.io/v1
            kind: CustomResourceDefinition
            metadata: {{name: widgets.{group}}}
            spec:
              group: {group}
              scope: Namespaced
              names: {{kind: Widget, plural: widgets}}
              versions:
                - name: v1
                  served: true
                  storage: true
                  schema: {{openAPIV3Schema: {{type: object, description: {description}}}}}
        """
        widget = f"apiVersion: {group}/v1\nkind: Widget\nmetadata: {{name: w}}\n"
        served = f'{{{{ if .Capabilities.APIVersions.Has "{group}/v1" }}}}\n{widget}{{{{ end }}}}'
        return chart(served, files={"crds/widget.yaml": crd})

    def description():
        crd = cluster.get("CustomResourceDefinition", f"widgets.{group}")
        return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"]

    template = offer(version("old"))
    hello = create_operand(template, version="^1.0.0")
    hello.wait("Ready")
    assert cluster.get(f"Widget.{group}", "w", hello.namespace)
    template.release("1.1.0", chart=version("new"))
    eventually(lambda: description() == "new")
    hello.delete(wait=True)
    assert description() == "new" and cluster.get(f"Widget.{group}", "w", hello.namespace) is None
    cluster.delete("CustomResourceDefinition", f"widgets.{group}")


TLS = """
    {{- $cert := genSelfSignedCert "web" nil nil 365 }}
    apiVersion: v1
    kind: Secret
    metadata: {name: hello}
    data: {tls.crt: {{ $cert.Cert | b64enc }}, tls.key: {{ $cert.Key | b64enc }} }
"""


def test_an_adopted_certificate_near_its_end_is_renewed_with_its_key(cluster, namespace, offer, create_operand):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=web")
    lifetime = now - timedelta(days=365), now + timedelta(seconds=8)
    old = x509.CertificateBuilder(name, name, key.public_key(), 1, *lifetime).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    pair = {"tls.crt": old.public_bytes(pem), "tls.key": key.private_bytes(pem, *plain)}
    data = {name: base64.b64encode(text).decode() for name, text in pair.items()}
    metadata = {"name": "hello", "namespace": namespace}
    cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
    hello = create_operand(offer(chart(TLS)), adopt=True)

    def renewed():
        (new,) = found = x509.load_pem_x509_certificates(secret_value(hello, "tls.crt").encode())[:1]
        return new != old and found == x509.load_pem_x509_certificates(secret_value(hello, "tls.crt").encode()) and new

    new = eventually(renewed)
    new_key = serialization.load_pem_private_key(secret_value(hello, "tls.key").encode(), None)
    assert new.not_valid_after_utc > now + timedelta(days=300) and new_key.public_key() == new.public_key()
    assert isinstance(new_key, ec.EllipticCurvePrivateKey), "a render would have made a key of RSA"
    hello.wait("Ready")
    assert "Failed" not in dict(history(hello)).values()
