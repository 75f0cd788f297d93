"""What the noisy tenant may install. Nothing is wrong with these packages, but their values say what they cost."""

from benchmarks import fleet
from outlast.api import limits
from testkit.charts import chart
from testkit.clusters.cluster import Cluster
from testkit.harness.handles import API_VERSION

_PARAMETERS = {
    "type": "object",
    "properties": {
        "count": {"type": "integer", "default": 1},
        "rounds": {"type": "integer", "default": 0},
        "text": {"type": "string", "default": ""},
        "more": {"type": "object", "x-kubernetes-preserve-unknown-fields": True, "default": {}},
    },
}
_MAPS = """
{% for _ in range(values.rounds) %}{% for _ in range(1000) %}{% endfor %}{% endfor %}
{% for number in range(values.count) %}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ operand.name }}-{{ number }}
data:
  text: {{ values.text }}
{% endfor %}
"""
_CHART = """
{{- range $number := until (int .Values.count) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $.Release.Name }}-{{ $number }} }
data: {text: {{ $.Values.text | quote }} }
{{- end }}
{{- range until (int .Values.rounds) }}{{ range until 1000 }}{{ $_ := sha256sum "x" }}{{ end }}{{ end }}
{{- range $number := until (int .Values.lookups) }}
{{- $_ := lookup "v1" "ConfigMap" $.Release.Namespace (print $.Release.Name "-" $number) }}
{{- end }}
"""


def publish(cluster: Cluster) -> None:
    cluster.create(fleet.template(package="maps", manifests=_MAPS, parameters=_PARAMETERS, patchable=["/data"]))
    outputs = {f"o{number}": {"value": "{{ values.text }}"} for number in range(limits.OUTPUTS)}
    cluster.create(fleet.template(package="outputs", manifests=_MAPS, parameters=_PARAMETERS, outputs=outputs))
    spec = {"package": "chart", "version": "1.0.0", "allowedNamespaces": ["*"]}
    spec["chart"] = chart(_CHART, {"count": 1, "rounds": 0, "lookups": 0, "text": ""})
    cluster.create({"apiVersion": API_VERSION, "kind": "OperandTemplate", "metadata": {"name": "chart"}, "spec": spec})
