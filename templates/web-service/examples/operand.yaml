apiVersion: outlast.dev/v1alpha1
kind: Operand
metadata:
  name: hello
spec:
  package: web-service
  values:
    image: nginxinc/nginx-unprivileged:1.27
