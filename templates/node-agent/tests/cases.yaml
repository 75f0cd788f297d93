name: by default it runs on every node, with no access to the host or the API
operand: ../examples/operand.yaml
expect:
  - target: {kind: DaemonSet}
    cel: object.spec.template.spec.tolerations.map(t, t.operator) == ["Exists"]
  - target: {kind: DaemonSet}
    cel: object.spec.template.spec.automountServiceAccountToken == false
  - target: {kind: DaemonSet}
    cel: object.spec.template.spec.volumes.all(v, !has(v.hostPath))
---
name: it can be kept to some nodes
values: {image: "agent:1", nodeSelector: {pool: gpu}, tolerateAll: false}
expect:
  - target: {kind: DaemonSet}
    cel: object.spec.template.spec.nodeSelector.pool == "gpu" && !has(object.spec.template.spec.tolerations)
---
name: a patch cannot give it the host's network
values: {image: "agent:1"}
operand:
  spec:
    patches:
      - target: {kind: DaemonSet}
        patch: [{op: add, path: /spec/template/spec/hostNetwork, value: true}]
refusal: /spec/template/spec/hostNetwork
