"""Saying why a hook failed, while its pods are still there to ask."""

from contextlib import suppress

from outlast.api.objects import JOB, POD, Obj, group_kind, ref_of
from outlast.decisions.health.builtin import assess
from outlast.kube.errors import ApiError
from outlast.lifecycle.objects.postmortem import why_failed
from outlast.lifecycle.site import Site


async def why_it_failed(site: Site, hook: Obj) -> str:
    """The words that follow the hook's name in a message."""
    summary, detail = assess(hook).message.removeprefix(f"{ref_of(hook)} "), None
    if group_kind(hook) in (JOB, POD):
        with suppress(ApiError):  # the failure is recorded with or without its details
            detail = await why_failed(site, hook)
    return f"{summary}; {detail}" if detail else summary
