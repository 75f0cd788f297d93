"""The application that the tests of conditions, versions and rollouts install."""


def app(image="app:1", more=""):
    """One Deployment. Its image is the template's, unless `values.image` gives another."""
    return f"""
apiVersion: apps/v1
kind: Deployment
metadata: {{name: "{{{{ operand.name }}}}"}}
spec:
  replicas: 1
  selector: {{matchLabels: {{app: "{{{{ operand.name }}}}"}}}}
  template:
    metadata: {{labels: {{app: "{{{{ operand.name }}}}"}}}}
    spec:
      containers: [{{name: main, image: "{{{{ values.image or '{image}' }}}}"}}]
---
{more}
"""


PARAMETERS = {"type": "object", "properties": {"image": {"type": "string", "default": ""}}}


def image_of(operand):
    return operand.object("Deployment")["spec"]["template"]["spec"]["containers"][0]["image"]


def runs(operand, version):
    return operand.installed_version() == version and operand.is_ready()


def history(operand):
    return [(entry["version"], entry["outcome"]) for entry in operand.status().get("history", [])]
