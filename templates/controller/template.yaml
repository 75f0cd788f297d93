package: controller
version: 1.0.0
description: >-
  A Kubernetes controller with its own ServiceAccount and leader election. An Operand chooses its rights, within the
  bounds that this schema sets. Allow it only in namespaces whose users may have all of those.
clusterScoped: true
parameters:
  type: object
  required: [image]
  properties:
    image:
      type: string
      minLength: 1
      description: The container image.
    replicas:
      type: integer
      minimum: 0
      default: 2
      description: One leads; the others stand by.
    command:
      type: array
      items: {type: string}
      default: []
      description: Replaces the image's entrypoint.
    args:
      type: array
      items: {type: string}
      default: []
      description: Replaces the image's arguments.
    env:
      type: object
      additionalProperties: {type: [string, number, boolean]}
      default: {}
      description: Environment variables, by name.
    healthPort:
      type: integer
      minimum: 1
      maximum: 65535
      default: 8081
      description: The port that answers probes, over HTTP.
    probePath:
      type: string
      pattern: ^/
      default: /healthz
      description: A path on healthPort that answers while the program works.
    resources:
      type: object
      properties:
        requests: &quantities
          type: object
          additionalProperties: {type: [string, number]}
        limits: *quantities
      default:
        requests: {cpu: 10m, memory: 64Mi}
        limits: {memory: 256Mi}
      description: The container's requests and limits.
    runAsUser:
      type: [integer, "null"]
      minimum: 1
      default: 65532
      description: The user to run as; null leaves that to the image or the platform.
    rules:
      type: array
      maxItems: 64
      default: []
      description: Rights in the Operand's namespace, on custom groups and on the kinds that make up applications.
      items:
        type: object
        required: [apiGroups, resources, verbs]
        properties: &rule
          apiGroups: {type: array, minItems: 1, items: {type: string}}
          resources: {type: array, minItems: 1, items: {type: string, pattern: "^[a-z0-9]+(/(status|finalizers|scale))?$"}}
          resourceNames: {type: array, items: {type: string}}
          verbs:
            type: array
            minItems: 1
            items: {enum: [get, list, watch, create, update, patch, delete, deletecollection]}
        allOf:
          - properties:
              apiGroups:
                items:
                  anyOf:
                    - enum: ["", apps, autoscaling, batch, discovery.k8s.io, networking.k8s.io, policy]
                    - $ref: "#/$defs/customGroup"
              # In its own namespace, a right on namespaces would reach that namespace's Pod Security labels.
              resources: {items: {pattern: "^(?!namespaces|resourcequotas|limitranges)"}}
    clusterRules:
      type: array
      maxItems: 64
      default: []
      description: Rights in the whole cluster. Any on custom groups; on built-in ones only reading, and never Secrets.
      items:
        type: object
        required: [apiGroups, resources, verbs]
        properties: *rule
        if:
          properties:
            apiGroups: {items: {$ref: "#/$defs/customGroup"}}
        else:
          properties:
            apiGroups:
              items: {enum: ["", apiextensions.k8s.io, apps, autoscaling, batch, discovery.k8s.io, networking.k8s.io, policy]}
            resources: {items: {pattern: "^(?!secrets)"}}
            verbs: {items: {enum: [get, list, watch]}}
  $defs:
    customGroup:
      type: string
      pattern: '^(?!(.*\.)?(k8s\.io|kubernetes\.io|outlast\.dev|operators\.coreos\.com)$)[-a-z0-9]+(\.[-a-z0-9]+)+$'
