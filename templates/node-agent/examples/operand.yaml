# A web server stands in for the agent.
apiVersion: outlast.dev/v1alpha1
kind: Operand
metadata:
  name: agent
spec:
  package: node-agent
  values:
    image: nginxinc/nginx-unprivileged:1.27
    healthPort: 8080
    probePath: /
