package: app
version: 1.0.0
description: The application that the benchmark installs.
parameters:
  type: object
  properties:
    image: {type: string, default: "example.org/app:1"}
    replicas: {type: integer, default: 2}
