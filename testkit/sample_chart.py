"""The sample application as a Helm chart, with a random password and hooks. Its pods can really run."""

from testkit.charts import chart, hook, hook_job
from testkit.clusters.images import WEB

_POD = "securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault} },"
_CONTAINER = "securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]} },"
_JOB = {"pod": _POD, "container": f"{_CONTAINER} command: [/bin/true],"}
_OBJECTS = """
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }} }
stringData: {password: {{ randAlphaNum 20 | quote }} }
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }} }
spec: {selector: {app: {{ .Release.Name }} }, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }} }
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: {{ .Release.Name }} } }
  template:
    metadata: {labels: {app: {{ .Release.Name }} } }
    spec: {POD containers: [{CONTAINER name: main, image: "{{ .Values.image }}",
      envFrom: [{secretRef: {name: {{ .Release.Name }} } }],
      readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1} }]}
""".replace("POD", _POD).replace("CONTAINER", _CONTAINER)


def app_chart(version="1.0.0", image=WEB, migration=WEB, replicas=1, more=""):
    """`spec.chart` of a template. `migration` is the image of the Job that runs before an install or upgrade."""
    name = "{{ .Release.Name }}"
    hooks = (
        hook("ConfigMap", f"{name}-script", "pre-install,pre-upgrade,post-delete", weight=-1)
        + hook_job(f"{name}-migrate", "pre-install,pre-upgrade", migration, policy="hook-succeeded", **_JOB)
        + hook_job(f"{name}-announce", "post-install,post-upgrade,post-rollback", WEB, **_JOB)
        + hook_job(f"{name}-farewell", "pre-delete", WEB, **_JOB)
    )
    return chart(_OBJECTS + hooks + more, {"image": image, "replicas": replicas}, version=version, wrapper="{}")
