# A web server stands in for both programs, so the webhook covers only namespaces that ask for it.
apiVersion: outlast.dev/v1alpha1
kind: Operand
metadata:
  name: gate
spec:
  package: admission-controller
  values:
    image: nginxinc/nginx-unprivileged:1.27
    controller: {healthPort: 8080, probePath: /}
    webhook:
      healthPort: 8080
      probePath: /
      namespaceLabels: {example.org/gate: "true"}
