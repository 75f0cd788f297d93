package: web-service
version: 1.0.0
description: A stateless HTTP server behind a Service, under the restricted Pod Security level.
parameters:
  type: object
  required: [image]
  properties:
    image:
      type: string
      minLength: 1
      description: The container image.
    port:
      type: integer
      minimum: 1
      maximum: 65535
      default: 8080
      description: The port that the container listens on.
    servicePort:
      type: integer
      minimum: 1
      maximum: 65535
      default: 80
      description: The port of the Service.
    replicas:
      type: integer
      minimum: 0
      default: 2
      description: Two or more keep serving through a drain.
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
    secretEnv:
      type: object
      additionalProperties: {type: string}
      default: {}
      description: Environment variables that are kept in a Secret. Set them with valuesFrom.
    files:
      type: object
      additionalProperties: {type: string}
      default: {}
      description: Files to mount at filesPath, by name. A change rolls the pods.
    filesPath:
      type: string
      pattern: ^/
      default: /etc/app
      description: Where the files are mounted.
    probePath:
      type: string
      pattern: ^/
      default: /
      description: A path that answers when the server is ready.
    runAsUser:
      type: [integer, "null"]
      minimum: 1
      default: 65532
      description: The user to run as; null leaves that to the image or the platform.
    resources:
      type: object
      properties:
        requests: &quantities
          type: object
          additionalProperties: {type: [string, number]}
        limits: *quantities
      default:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 256Mi}
      description: The container's requests and limits.
