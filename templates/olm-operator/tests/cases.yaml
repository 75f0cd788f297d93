name: the example
operand: ../examples/operand.yaml
snapshot: true
---
name: it can join an OperatorGroup that exists
values: {package: widget-operator, source: my-catalog, operatorGroup: false}
expect:
  - objects.map(o, o.kind) == ["Subscription"]
---
name: it needs a package and a catalog
refusal: ["values.package: required", "values.source: required"]
