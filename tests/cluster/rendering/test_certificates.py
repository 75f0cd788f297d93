"""Renewal by the running operator. A certificate that is about to be due is planted by adopting it."""

import base64
from datetime import UTC, datetime, timedelta

from cryptography import x509

from testkit.certificates import self_signed
from testkit.harness.waiting import eventually
from testkit.sample import workload

MANIFESTS = """
{% set tls = certificate("serving", "hello.example.svc") %}
apiVersion: v1
kind: Secret
metadata: {name: hello}
stringData: {tls.crt: {{ tls.cert }}, tls.key: {{ tls.key }}, ca.crt: {{ tls.ca }} }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ operand.namespace }} }
webhooks:
- name: hello.example.svc
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    caBundle: {{ tls.ca | b64encode }}
    service: {name: hello, namespace: {{ operand.namespace }} }
""" + workload(image="web", replicas=1, pod="volumes: [{name: tls, secret: {secretName: hello}}]")


def certificates(encoded):
    return x509.load_pem_x509_certificates(base64.b64decode(encoded))


def test_a_certificate_is_renewed_in_time_and_is_trusted_at_every_step(cluster, publish, create_operand, namespace):
    template = publish(MANIFESTS, clusterScoped=True, allowedNamespaces=[namespace])
    planted = self_signed(age=timedelta(seconds=100), left=timedelta(seconds=80))  # due in 20 s
    cluster.create(
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "hello", "namespace": namespace},
            "stringData": planted,
        }
    )
    hello = create_operand(template, adopt=True)
    hello.wait()
    [old] = certificates(hello.object("Secret")["data"]["tls.crt"])
    assert old.serial_number == 1
    pods, seen = hello.pod_uids(), []

    def renewed():
        webhook = cluster.get("ValidatingWebhookConfiguration", namespace)["webhooks"][0]
        bundle = certificates(webhook["clientConfig"]["caBundle"])  # read first, so it is no newer than the Secret
        [serving] = certificates(hello.object("Secret")["data"]["tls.crt"])
        seen.append((serving, bundle, datetime.now(UTC)))
        return serving != old

    eventually(renewed)
    for serving, bundle, at in seen:
        for certificate in (old, serving):  # pods serve the old one until they have rolled
            [issuer] = [ca for ca in bundle if ca.subject == certificate.issuer]
            certificate.verify_directly_issued_by(issuer)
            assert at < certificate.not_valid_after_utc
    assert seen[-1][0].not_valid_after_utc > datetime.now(UTC) + timedelta(days=300)
    eventually(lambda: hello.pod_uids().isdisjoint(pods) and hello.is_ready())
