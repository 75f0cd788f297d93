apiVersion: outlast.dev/v1alpha1
kind: Operand
metadata:
  name: widgets
spec:
  package: olm-operator
  values:
    package: widget-operator
    source: my-catalog
    channel: stable
