"""What tests most often ask of an Operand and its objects."""

import base64

from testkit.harness.installation import STATE_NAMESPACE


def uid(obj):
    return obj["metadata"]["uid"]


def image_of(operand):
    return operand.object("Deployment")["spec"]["template"]["spec"]["containers"][0]["image"]


def runs(operand, version):
    return operand.installed_version() == version and operand.is_ready()


def history(operand):
    return [(entry["version"], entry["outcome"]) for entry in operand.status().get("history", [])]


def secret_value(operand, key, name=None):
    return base64.b64decode(operand.object("Secret", name)["data"][key]).decode()


def record_of(operand):
    return operand.cluster.get("Secret", f"record.{operand.namespace}.{operand.name}", STATE_NAMESPACE)
