package: admission-controller
version: 1.0.0
description: >-
  A mutating webhook for new pods, and a controller that finishes its work. Their rights are fixed, but whoever chooses
  the image can change any pod: allow it only in namespaces of the cluster's administrators.
clusterScoped: true
parameters:
  type: object
  required: [image]
  properties:
    image:
      type: string
      minLength: 1
      description: The container image.
    runAsUser:
      type: [integer, "null"]
      minimum: 1
      default: 65532
      description: The user to run as; null leaves that to the image or the platform.
    controller:
      type: object
      description: It may read nodes, and read and change pods.
      properties:
        replicas:
          type: integer
          minimum: 0
          default: 2
          description: How many to run.
        command: &command
          type: array
          items: {type: string}
          default: []
          description: Replaces the image's entrypoint.
        args: &args
          type: array
          items: {type: string}
          default: []
          description: Replaces the image's arguments.
        env: &env
          type: object
          additionalProperties: {type: [string, number, boolean]}
          default: {}
          description: Environment variables, by name.
        healthPort: &healthPort
          type: integer
          minimum: 1
          maximum: 65535
          default: 8081
          description: The port that answers probes, over HTTP.
        probePath: &probePath
          type: string
          pattern: ^/
          default: /healthz
          description: A path on healthPort that answers while the program works.
        resources: &resources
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
    webhook:
      type: object
      description: It may read namespaces.
      properties:
        replicas:
          type: integer
          minimum: 0
          default: 2
          description: Two or more keep admitting pods through a drain.
        command: *command
        args: *args
        env: *env
        healthPort: *healthPort
        probePath: *probePath
        resources: *resources
        port:
          type: integer
          minimum: 1
          maximum: 65535
          default: 9443
          description: The port that serves admission reviews, over HTTPS.
        path:
          type: string
          pattern: ^/
          default: /mutate
          description: Their path.
        certificatesPath:
          type: string
          pattern: ^/
          default: /tls
          description: Where tls.crt and tls.key are mounted.
        failurePolicy:
          enum: [Fail, Ignore]
          default: Fail
          description: Whether pods are refused or let through when it does not answer.
        namespaceLabels:
          type: object
          additionalProperties: {type: string}
          default: {}
          description: Labels of the namespaces that it covers; empty for all. Never kube-system or its own.
    teardown:
      type: object
      description: With a command or arguments, a Job runs them with the controller's rights once the webhook is gone.
      properties:
        command: *command
        args: *args
        env: *env
        resources: *resources
