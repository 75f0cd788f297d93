"""Finding out why a Job or a bare Pod failed."""

from outlast.api import limits
from outlast.api.objects import POD, SECRET, Obj, dig, group_kind, selector_query
from outlast.decisions.health.last_words import LastWords, keys_given, last_words, quoted, secret_texts
from outlast.decisions.operand import lingering
from outlast.kube.errors import ApiError
from outlast.kube.resources import PODS, SECRETS
from outlast.lifecycle.site import Site
from outlast.turns.bulk import off_loop

_MOST_PODS = 50


async def why_failed(site: Site, job: Obj, overheard: LastWords | None = None) -> str | None:
    """Name the pod that failed, with its termination message and none of the secrets that it could have printed.

    `overheard` is what a pod said earlier: under `restartPolicy: OnFailure`, a Job that fails deletes its pods.
    """
    namespace, selector = job["metadata"]["namespace"], selector_query(dig(job, "spec", "selector") or {})
    pods = [job] if group_kind(job) == POD else []
    if selector:  # a Job that is known only from the record has none, and no pods either
        pods, _ = await anext(site.api.pages(PODS, namespace, labels=selector, size=_MOST_PODS))
    words = last_words(pods) or overheard
    if words is None or not words.text:
        return words.ending if words else None
    revisions = site.record.revisions
    secrets = [obj for revision in revisions for obj in revision.objects if group_kind(obj) == SECRET]
    specs = (dig(job, "spec", "template", "spec") or {}, *(pod["spec"] for pod in pods))  # a webhook may add Secrets
    size = sum(map(_size, secrets))
    try:
        for name, keys in keys_given(specs).items():
            if size <= limits.POD_SECRETS_BYTES and (secret := await site.api.get(SECRETS, namespace, name)):
                data = secret.get("data") or {}
                secrets.append({"data": {key: data[key] for key in data if keys is None or key in keys}})
                size += _size(secrets[-1])
    except ApiError as error:
        if error.transient:
            raise
        return words.ending  # what cannot be read cannot be hidden
    if size > limits.POD_SECRETS_BYTES:
        return words.ending
    known = lingering.all_secrets(site.record)
    return await off_loop(size + sum(map(len, known)), lambda: quoted(words, [*secret_texts(secrets), *known]))


def _size(secret: Obj) -> int:
    return sum(map(len, (secret.get("data") or {}).values()))
