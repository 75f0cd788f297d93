package: node-agent
version: 1.0.0
description: >-
  One pod on every node, under the restricted Pod Security level. No value gives it the host's files or network, or any
  API rights: an agent that needs those needs a template that grants them.
parameters:
  type: object
  required: [image]
  properties:
    image:
      type: string
      minLength: 1
      description: The container image.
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
    nodeSelector:
      type: object
      additionalProperties: {type: string}
      default: {}
      description: Labels of the nodes to run on; empty for all.
    tolerateAll:
      type: boolean
      default: true
      description: Run on tainted nodes too.
