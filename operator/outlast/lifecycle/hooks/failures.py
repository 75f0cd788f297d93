"""Saying why a hook failed, while its pods are still there to ask."""

from contextlib import suppress

from outlast.api.objects import JOB, POD, Obj, group_kind, key_of, ref_of, selector_query
from outlast.decisions.health.builtin import assess
from outlast.decisions.health.causes import cause
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import PODS


async def why_it_failed(api: Api, hook: Obj) -> str:
    """The words that follow the hook's name in a message."""
    pods = [hook] if group_kind(hook) == POD else []
    if group_kind(hook) == JOB:
        with suppress(ApiError):  # the failure is recorded with or without its details
            pods = await api.list(PODS, key_of(hook).namespace, labels=selector_query(hook["spec"]["selector"]))
    summary, detail = assess(hook).message.removeprefix(f"{ref_of(hook)} "), cause(pods, ())
    return f"{summary}; {detail.message}" if detail else summary
