"""One example of each kind, for config/samples and for OLM's console."""

from outlast.api.labels import API_VERSION
from outlast.api.objects import Obj

_MANIFESTS = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ operand.name }}
data:
  greeting: {{ values.greeting }}
"""


def samples() -> list[Obj]:
    parameters = {"type": "object", "properties": {"greeting": {"type": "string", "default": "Hello"}}}
    template = {"version": "1.0.0", "description": "Says hello.", "parameters": parameters, "manifests": _MANIFESTS}
    operand = {"version": "1.x", "values": {"greeting": "Good morning"}}
    source = {"package": "catalogue", "url": "oci://registry.example/templates/catalogue", "version": ">=1"}
    return [
        _sample("OperandTemplate", "greeting-1.0.0", {"package": "greeting", **template}),
        _sample("Operand", "hello", {"package": "greeting", **operand}),
        _sample("TemplateSource", "catalogue", {**source, "interval": "5m", "suspend": True}),
        _sample("OperandPolicy", "greetings", {"match": {"packages": ["greeting"]}, "values": {"greeting": "Welcome"}}),
    ]


def _sample(kind: str, name: str, spec: Obj) -> Obj:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
