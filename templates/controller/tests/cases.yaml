name: by default it may only elect a leader
values: {image: "controller:1"}
expect:
  - objects.filter(o, has(o.rules)).map(o, o.metadata.name) == ["test:leader-election"]
  - target: {kind: Deployment}
    cel: object.spec.template.spec.serviceAccountName == "test"
---
name: rights in the whole cluster are named after the Operand's namespace
operand: ../examples/operand.yaml
expect:
  - target: {kind: ClusterRole, name: "operand:test:widgets"}
    cel: object.rules.map(r, r.resources) == [["widgets"]]
  - target: {kind: ClusterRoleBinding}
    cel: object.subjects.map(s, [s.namespace, s.name]) == [["test", "widgets"]]
---
name: it cannot read all Secrets
values:
  image: "controller:1"
  clusterRules: [{apiGroups: [""], resources: [secrets], verbs: [list]}]
refusal: values.clusterRules[0].resources[0]
