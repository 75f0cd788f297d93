"""config/, as kustomize reads it."""

from outlast.api.objects import Obj
from outlast.installers.access import access
from outlast.installers.manager import crds, manager, namespace_object
from tools.generate.samples import samples
from tools.generate.text import Files, yaml_file


def kustomize_files(image: str) -> Files:
    return {
        "kustomization.yaml": _kustomization(["crd", "rbac", "manager"]),
        **_folder("crd", {crd["spec"]["names"]["plural"]: [crd] for crd in crds()}),
        **_folder("rbac", {"access": access()}),
        **_folder("manager", {"namespace": [namespace_object()], "manager": manager(image=image)}),
        **_folder("samples", {sample["kind"].lower(): [sample] for sample in samples()}),
    }


def install_file(image: str) -> str:
    """What kustomize builds, as one file, in an order that `kubectl apply` can follow."""
    return yaml_file(namespace_object(), *crds(), *access(), *manager(image=image))


def _folder(folder: str, contents: dict[str, list[Obj]]) -> Files:
    files = {f"{name}.yaml": yaml_file(*objects) for name, objects in contents.items()}
    files["kustomization.yaml"] = _kustomization(list(files))
    return {f"{folder}/{name}": text for name, text in files.items()}


def _kustomization(resources: list[str]) -> str:
    return yaml_file({"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": resources})
