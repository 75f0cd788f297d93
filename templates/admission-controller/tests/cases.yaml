name: the webhook trusts its own certificate, and spares the namespaces that it needs
values: {image: "gate:1"}
expect:
  - target: {kind: MutatingWebhookConfiguration}
    cel: object.webhooks[0].clientConfig.caBundle == objects.filter(o, o.kind == "Secret")[0].data["ca.crt"]
  - target: {kind: MutatingWebhookConfiguration}
    cel: >-
      ["kube-system", "test", "outlast-state"].all(name,
        object.webhooks[0].namespaceSelector.matchExpressions.exists(e, e.operator == "NotIn" && name in e.values))
  - '!objects.exists(o, o.kind == "Job")'
---
name: a teardown Job runs with the controller's rights
values: {image: "gate:1", teardown: {args: [ungate]}}
expect:
  - target: {kind: Job}
    cel: object.metadata.annotations["outlast.dev/hook"] == "teardown"
  - target: {kind: Job}
    cel: object.spec.template.spec.serviceAccountName == "test-controller"
---
name: the failure policy is one of two
values: {image: "gate:1", webhook: {failurePolicy: Retry}}
refusal: "values.webhook.failurePolicy: expected one of"
