package: olm-operator
version: 1.0.0
description: >-
  An operator from an OLM catalog. OLM grants it whatever its bundle asks for: allow this template only in namespaces of
  the cluster's administrators.
# It renders nothing cluster-scoped itself, but OLM does on its behalf, so it must count as privileged.
clusterScoped: true
patchable:
  - /spec/config/affinity
  - /spec/config/nodeSelector
  - /spec/config/resources
  - /spec/config/tolerations
parameters:
  type: object
  required: [package, source]
  properties:
    package:
      type: string
      minLength: 1
      description: The operator's package in the catalog.
    channel:
      type: string
      default: ""
      description: The channel to follow; empty for the package's default.
    source:
      type: string
      minLength: 1
      description: The CatalogSource.
    sourceNamespace:
      type: string
      minLength: 1
      default: olm
      description: Its namespace; on OpenShift, openshift-marketplace.
    startingCSV:
      type: string
      default: ""
      description: The ClusterServiceVersion to start from; empty for the channel's newest.
    targetNamespaces:
      type: array
      items: {type: string}
      default: []
      description: The namespaces that the operator watches; empty for all.
    operatorGroup:
      type: boolean
      default: true
      description: False where the namespace has an OperatorGroup already. OLM installs nothing beside two.
    env:
      type: object
      additionalProperties: {type: [string, number, boolean]}
      default: {}
      description: Environment variables for the operator, by name.
