name: by default two restricted pods serve behind a Service
operand: ../examples/operand.yaml
expect:
  - '!objects.exists(o, o.kind in ["Secret", "ConfigMap"])'
  - target: {kind: Deployment}
    cel: object.spec.replicas == 2
  - target: {kind: Deployment}
    cel: object.spec.template.spec.securityContext.runAsNonRoot
  - target: {kind: Service}
    cel: object.spec.ports.map(p, [p.port, p.targetPort]) == [[80, "http"]]
---
name: files are mounted from a ConfigMap
values: {image: "web:1", files: {app.conf: "debug = no"}, filesPath: /config}
expect:
  - target: {kind: ConfigMap}
    cel: object.data["app.conf"] == "debug = no"
  - target: {kind: Deployment}
    cel: object.spec.template.spec.containers[0].volumeMounts.exists(m, m.mountPath == "/config" && m.readOnly)
---
name: a password stays in a Secret
values: {image: "web:1"}
operand:
  spec:
    valuesFrom: [{kind: Secret, name: db, key: password, path: secretEnv.PASSWORD}]
config:
  - kind: Secret
    metadata: {name: db, labels: {outlast.dev/watch: "true"}}
    stringData: {password: not-a-real-password}
expect:
  - target: {kind: Secret}
    cel: object.stringData.PASSWORD == "not-a-real-password"
  - target: {kind: Deployment}
    cel: object.spec.template.spec.containers[0].envFrom[0].secretRef.name == "test"
---
name: it never runs as root
values: {image: "web:1", runAsUser: 0}
refusal: "values.runAsUser: expected at least 1"
