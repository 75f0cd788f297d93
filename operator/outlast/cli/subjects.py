"""Choosing among Operands and orphans by NAME or --all, and the data that -o gives of each."""

from collections.abc import Sequence

from outlast.admin.census import Subject, take_census, unless
from outlast.admin.examine import Examination
from outlast.api.errors import OutlastError
from outlast.api.objects import Key, Obj, condition_of, dig, is_terminating
from outlast.cli.options import Cluster
from outlast.cli.targets import hint_at, parse_target
from outlast.kube.client import Api

COLOURS = {"Healthy": "green", "Progressing": "yellow", "Unhealthy": "red", "Unknown": "dim"}


async def find_subject(api: Api, cluster: Cluster, text: str, *, with_record: bool = False) -> Subject:
    """Find the Operand or orphan that NAME names. `with_record` refuses a caller who may not read records."""
    target = parse_target(text, cluster.namespace_in(api))
    census = await take_census(api, target.namespace, target.name)
    if with_record and census.refusal:
        raise census.refusal
    if census.subjects:
        return census.subjects[0]
    wider = await unless(403, take_census(api, None))
    wider = wider if wider and wider.subjects else await take_census(api, target.namespace)
    hint = hint_at(Key(target.namespace, target.name), [subject.key for subject in wider.subjects])
    raise OutlastError(f"there is no Operand or orphan {target.namespace}/{target.name}{hint}")


async def choose_subjects(api: Api, cluster: Cluster, names: Sequence[str], everything: bool) -> list[Subject]:
    """Find what NAME... or --all names, for a command that acts on records and so must be able to read them."""
    if not everything:
        found = [await find_subject(api, cluster, name, with_record=True) for name in names]
        return list({subject.key: subject for subject in found}.values())
    scope = cluster.scope_in(api)
    census = await take_census(api, scope)
    if census.refusal:
        raise census.refusal
    if not census.subjects and scope and (await take_census(api, None)).subjects:
        raise OutlastError(f"there is no Operand or orphan in the namespace {scope}; -A covers all namespaces")
    return census.subjects


def standing(subject: Subject) -> str:
    """The word that `outlast list` shows under STATUS."""
    if subject.unreadable:
        return "RecordLost"
    if subject.operand is None:
        return "Orphaned" if subject.is_orphan else "Unknown"
    if is_terminating(subject.operand):
        return "Deleting"
    if subject.operand["spec"].get("suspend"):
        return "Suspended"
    ready = condition_of(subject.operand, "Ready")
    return "New" if ready is None else "Ready" if ready["status"] == "True" else str(ready["reason"])


def summary(subject: Subject, examination: Examination) -> Obj:
    ready = condition_of(subject.operand, "Ready") if subject.operand else None
    reported = ready.get("message") if ready and ready["status"] == "False" else None
    return {
        "namespace": subject.key.namespace,
        "name": subject.key.name,
        "package": subject.package,
        "installedVersion": subject.version,
        "availableVersion": dig(subject.operand, "status", "availableVersion"),
        "orphan": subject.is_orphan,
        "status": standing(subject),
        "health": examination.state,
        "message": str(subject.unreadable or reported or examination.message),
    }
