"""What the tests of the commands give them: an Operand in a file, and a user with few rights."""

import json


def operand_file(package, namespace, name="hello", **spec):
    metadata = {"name": name, "namespace": namespace}
    body = {"apiVersion": "outlast.dev/v1alpha1", "kind": "Operand", "metadata": metadata}
    return json.dumps({**body, "spec": {"package": package, **spec}})


def tenant(cluster, namespace, role):
    """The flag that makes a command run as someone who has one of Kubernetes' own roles in one namespace."""
    cluster.kubectl("create", "serviceaccount", role, "-n", namespace)
    cluster.kubectl(
        "create", "rolebinding", role, "-n", namespace, f"--clusterrole={role}", f"--serviceaccount={namespace}:{role}"
    )
    return f"--kubeconfig={cluster.kubeconfig_for(role, namespace)}"
