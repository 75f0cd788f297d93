"""What a recorded revision may still do. A template is a grant to a namespace, and can be taken back."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from outlast.api import labels, objects
from outlast.api.errors import NoMatchingVersion
from outlast.api.objects import Obj, dig, pod_template, ref_of
from outlast.api.record import Record, Revision
from outlast.decisions.updates.rivals import AUTOSCALER
from outlast.decisions.versions import Choice, Package, Release
from outlast.manifests.pods import account_of, containers_of

_HARMLESS = {objects.CONFIG_MAP, objects.BUDGET, AUTOSCALER}
# The fields of a volume that name nothing outside the namespace. Any other names a server, a disk or the node's files.
_LOCAL_VOLUME = {
    *("name", "configMap", "secret", "projected", "downwardAPI", "emptyDir"),
    *("persistentVolumeClaim", "ephemeral", "csi", "image"),
}
HOST_NAMESPACES = ("hostNetwork", "hostPID", "hostIPC")
_OWN_MARKS = (f"{labels.GROUP}/", "helm.sh/", "meta.helm.sh/")


def with_revocations(record: Record, package_of: Callable[[str], Package], departed: Mapping[str, Release]) -> Record:
    """The record with `revoked` up to date in each revision: itself, if it is already.

    `departed` has, by digest, the last terms of templates that have been deleted.
    """

    def checked(revision: Revision) -> Revision:
        package = package_of(revision.package or record.spec["package"])
        former = list(map(checked, revision.former))
        revoked = is_revoked(revision, record.namespace, package, departed.get(revision.template))
        revoked = revoked or any(each.revoked for each in former)
        is_same = (revoked, former) == (revision.revoked, revision.former)
        return revision if is_same else revision.but(revoked=revoked, former=former)

    changes = {}
    for field in ("current", "previous", "before_soak"):
        if (revision := getattr(record, field)) and (anew := checked(revision)) is not revision:
            changes[field] = anew
    return record.but(**changes) if changes else record


def templates_run(record: Record) -> list[Revision]:
    """For each template that the record's objects may come from, a revision that says no more than which."""
    known = (each for revision in record.revisions for each in (revision, *revision.former) if each.template)
    return [
        Revision(package=each.package, version=each.version, template=each.template, revoked=each.revoked, objects=[])
        for each in {each.template: each for each in known}.values()
    ]


def is_revoked(revision: Revision, namespace: str, package: Package, departed: Release | None) -> bool:
    """Whether the namespace has lost the use of the revision's template.

    A template that is merely missing takes nothing away, since an uninstall deletes them all. Nor does it give
    anything back: only the same template, published and allowing the namespace, does that.
    """
    namesakes = package.of_version(revision.version)
    if not revision.template and any(ref_of(obj).namespace != namespace for obj in revision.objects):
        # It was rebuilt from live objects, and only the tenant says which package made them.
        return not any(release.privileged and release.allows(namespace) for release in namesakes)
    if own := [release for release in namesakes if revision.template in ("", release.content)]:
        return not any(release.allows(namespace) for release in own)
    if revision.revoked or (departed and not departed.allows(namespace)):
        return True
    remaining = namesakes or package.releases
    return bool(remaining) and not any(release.allows(namespace) for release in remaining)


def may_render(record: Record, release: Release) -> bool:
    """Whether this Operand may be rendered from the release.

    A release that is withdrawn, or has failed verification, is only for those who are known to run it.

    The labels from which a record is rebuilt prove nothing. A revision has a number only if the status confirms it.
    """
    current = record.current
    return release.offered or (current is not None and (current.is_rendered or current.number > 0))


def confirmed(choice: Choice, record: Record) -> Choice:
    """The choice, unless `may_render` rules it out."""
    if choice.release is None or may_render(record, choice.release):
        return choice
    error = NoMatchingVersion(
        f"OperandTemplate {choice.release.name} is no longer on offer, and no record shows that it was installed here; "
        "set spec.version to another"
    )
    return replace(choice, release=None, error=error)


def may_write(revision: Revision, obj: Obj, namespace: str) -> bool:
    """Whether to apply or repair one of the revision's objects. A revoked one keeps running, and is granted nothing."""
    return not revision.revoked or not _may_grant(obj, revision, namespace)


def _may_grant(obj: Obj, revision: Revision, namespace: str) -> bool:
    """Whether writing this object could give the namespace a right.

    Any kind may, unless it is known not to: a custom resource can stand for a role in some other system.
    """
    ref = ref_of(obj)
    if ref.namespace != namespace:
        return True
    if ref.group_kind == objects.SECRET:
        return obj.get("type") == "kubernetes.io/service-account-token"
    if ref.group_kind == objects.SERVICE_ACCOUNT:  # annotations are how clouds tie it to their own identities
        return not all(name.startswith(_OWN_MARKS) for name in obj["metadata"].get("annotations", ()))
    if ref.group_kind == objects.SERVICE:
        return bool(exposing_fields(obj))
    if ref.group_kind == objects.CLAIM:
        return _names_outside_storage(obj)
    if ref.group_kind in (*objects.WORKLOADS, objects.CRON_JOB):
        pod = dig(pod_template(obj), "spec") or {}
        volumes = pod.get("volumes") or ()
        claims = [dig(volume, "ephemeral", "volumeClaimTemplate") for volume in volumes]
        return (
            reaches_the_node(pod)
            or bool(host_ports(pod))
            or bool(outside_volumes(pod))
            or any(map(_names_outside_storage, (*claims, *(dig(obj, "spec", "volumeClaimTemplates") or ()))))
            or _borrows_an_account(pod, revision, namespace)
        )
    return ref.group_kind not in _HARMLESS


def reaches_the_node(pod: Obj) -> bool:
    return (
        any(pod.get(field) for field in HOST_NAMESPACES)
        or any("hostPath" in volume for volume in pod.get("volumes") or ())
        or any(_is_unconfined(each.get("securityContext") or {}) for each in (pod, *containers_of(pod)))
    )


def host_ports(pod: Obj) -> list[int]:
    return [port["hostPort"] for each in containers_of(pod) for port in each.get("ports") or () if port.get("hostPort")]


def outside_volumes(pod: Obj) -> list[Obj]:
    return [volume for volume in pod.get("volumes") or () if volume.keys() - _LOCAL_VOLUME]


def exposing_fields(service: Obj) -> list[str]:
    """The fields of a Service's spec by which it takes addresses or ports outside its namespace."""
    found = ["externalIPs"] if dig(service, "spec", "externalIPs") else []
    return found + (["type"] if dig(service, "spec", "type") in ("NodePort", "LoadBalancer") else [])


def _is_unconfined(context: Obj) -> bool:
    return bool(
        context.get("privileged")
        or set(dig(context, "capabilities", "add") or ()) - {"NET_BIND_SERVICE"}
        or context.get("procMount") == "Unmasked"
        or "Unconfined" in (dig(context, "seccompProfile", "type"), dig(context, "appArmorProfile", "type"))
        or not (dig(context, "seLinuxOptions", "type") or "container_t").startswith("container_")
    )


def _names_outside_storage(claim: Obj | None) -> bool:
    return bool(dig(claim, "spec", "volumeName") or dig(claim, "spec", "dataSourceRef", "namespace"))


def _borrows_an_account(pod: Obj, revision: Revision, namespace: str) -> bool:
    """Whether it runs as a ServiceAccount that was there before, and whose rights are not the revision's to lose."""
    account = objects.Ref(*objects.SERVICE_ACCOUNT, namespace, account_of(pod))
    return account.name != "default" and not any(ref_of(obj) == account for obj in revision.objects)
