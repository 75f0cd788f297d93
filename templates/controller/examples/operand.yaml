# A web server stands in for the controller.
apiVersion: outlast.dev/v1alpha1
kind: Operand
metadata:
  name: widgets
spec:
  package: controller
  values:
    image: nginxinc/nginx-unprivileged:1.27
    healthPort: 8080
    probePath: /
    clusterRules:
      - {apiGroups: [example.org], resources: [widgets], verbs: [get, list, watch]}
