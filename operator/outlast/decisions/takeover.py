"""What stands in the way of adopting a running application, each with what to do about it."""

from typing import NamedTuple

from outlast.api.objects import Key, Obj, annotation, label

_HELM_RELEASE = ("helm.toolkit.fluxcd.io/v2", "HelmRelease")
_KUSTOMIZATION = ("kustomize.toolkit.fluxcd.io/v1", "Kustomization")
_APPLICATION = ("argoproj.io/v1alpha1", "Application")


class Deliverer(NamedTuple):
    """The Flux or Argo CD resource that applies an object. Its namespace is empty where the object does not say."""

    api_version: str
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        tool = "Argo CD" if (self.api_version, self.kind) == _APPLICATION else "Flux"
        return f"{tool}'s {self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}".rstrip()

    @property
    def way_out(self) -> str:
        """How to make it let go, and leave the objects running."""
        if (self.api_version, self.kind) == _APPLICATION:
            return (
                "Delete the Application and keep its objects: remove its finalizer and then take it out of Git, or run "
                f"`argocd app delete {self.name or 'NAME'} --cascade=false`"
            )
        return (
            f"Set spec.suspend on the {self.kind}, in Git if it comes from there, and only then delete it: "
            "Flux leaves the objects of a suspended one running"
        )


def deliverer_of(live: Obj) -> Deliverer | None:
    """Which GitOps resource has marked an object as its own."""
    for api_version, kind in (_HELM_RELEASE, _KUSTOMIZATION):
        group = api_version.partition("/")[0]
        if name := label(live, f"{group}/name"):
            return Deliverer(api_version, kind, label(live, f"{group}/namespace") or "", name)
    tracked = (annotation(live, "argocd.argoproj.io/tracking-id") or "").partition(":")[0]
    if application := tracked or label(live, "argocd.argoproj.io/instance"):
        namespace, _, name = application.rpartition("_")
        return Deliverer(*_APPLICATION, namespace, name)
    # Argo CD 2 tracks by a label that charts set too, so only its field manager tells.
    if any(entry.get("manager") == "argocd-controller" for entry in live["metadata"].get("managedFields") or ()):
        return Deliverer(*_APPLICATION, "", label(live, "app.kubernetes.io/instance") or "")
    return None


def why_not_settled(key: Key, status: str, revision: int) -> str | None:
    """What to do about a Helm release whose values may not be those that run. None if it is deployed."""
    if status == "deployed":
        return None
    state, target = f"the Helm release {key} is {status}", f"{key.name} -n {key.namespace}"
    if status in ("uninstalled", "uninstalling"):
        return f"{state}, so there is nothing to adopt; publish the chart and create an Operand"
    back = f"`helm rollback {target}`" if revision > 1 else f"`helm rollback {target} 1`"
    if status.startswith("pending"):
        return f"{state}. Wait until Helm has finished; if it was interrupted, run {back}. Then run this again"
    return (
        f"{state}, so its values may not be those that run. Mend it with `helm upgrade` or {back}, and run this again"
    )
