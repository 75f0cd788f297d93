"""A tenant chooses how many secret texts an Operand has, and how long the texts are that are searched for them."""

import asyncio
import random
import re
from types import SimpleNamespace

import pytest

from outlast.api import limits
from outlast.api.objects import Ref
from outlast.api.record import Record, Revision
from outlast.decisions.health.sights import Sights
from outlast.decisions.operand import revisions
from outlast.kube.errors import ApiError
from outlast.lifecycle.objects.postmortem import why_failed
from outlast.lifecycle.objects.refusals import refused
from outlast.rendering import generated
from testkit.growth import growth

MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "team"}}


def secrets(count: int) -> list[str]:
    return [f"secret-{number:06}" for number in range(count)]


def revision_with(texts: list[str]) -> Revision:
    return Revision(version="1.0.0", objects=[], sensitive=texts)


def in_a_status(texts: list[str], message: str) -> str:
    return revisions.redact(Record(namespace="team", name="a", spec={}, current=revision_with(texts)), message)


def in_a_refusal(texts: list[str], message: str) -> str:
    return str(refused(MAP, ApiError(422, message), revision_with(texts), Record(namespace="team", name="a", spec={})))


def in_an_output(texts: list[str], text: str) -> str:
    return "" if generated.reveals(text, texts) else text


def before_a_rule(texts: list[str], text: str) -> str:
    obj = MAP | {"data": {f"k{number}": word for number, word in enumerate(text.split())}}
    record = Record(namespace="team", name="a", spec={}, current=revision_with(texts))
    return str(Sights([], record).of(None, Ref("", "ConfigMap", "team", "a"), obj))


PLACES = [in_a_status, in_a_refusal, in_an_output, before_a_rule]


@pytest.mark.parametrize("place", PLACES)
def test_the_time_to_hide_secrets_is_not_their_number_times_the_text(place):
    def hide(count):
        texts = secrets(count)
        message = " ".join(texts[::10] * 10)
        return lambda: place(texts, message)

    assert growth(hide, 1500) < 2


@pytest.mark.parametrize("count", [10, 3000, limits.SECRET_TEXTS + 1])
@pytest.mark.parametrize("place", PLACES)
def test_no_secret_is_shown_past_the_limits_either(place, count):
    texts = secrets(count)
    assert "secre" not in place(texts, " ".join(texts)).replace("secret texts", "")


def test_a_message_is_never_cut_within_a_secret(monkeypatch):
    for length in range(40):
        monkeypatch.setattr(limits, "SECRET_SEARCH_CHARS", length)
        assert not set("XYZ") & set(in_a_status(["XYZXYZXYZ"], "it said XYZXYZXYZ, and XYZXYZXYZ again"))


def test_a_short_secret_is_hidden_exactly_where_it_is_a_whole_word():
    chance = random.Random(17)
    for _ in range(2000):
        text, message = (
            "".join(chance.choices("a1-é\n", k=k)) for k in (chance.randint(1, 4), chance.choice((12, 400)))
        )
        expected = re.sub(rf"(?<![A-Za-z0-9]){re.escape(text)}(?![A-Za-z0-9])", generated.HIDDEN, message)
        assert generated.redact(message, [text]) == expected


@pytest.mark.parametrize(("mounted", "shown"), [(1, ": <hidden> failed"), (100, "")])
def test_a_failed_pod_is_quoted_only_if_its_secrets_are_few_enough_to_read(mounted, shown):
    """A dict stands in for the API server."""
    ended = {"exitCode": 1, "message": "secret-000007 failed"}
    pod = MAP | {"kind": "Pod", "status": {"containerStatuses": [{"name": "main", "state": {"terminated": ended}}]}}
    pod["spec"] = {"volumes": [{"secret": {"secretName": f"s{number}"}} for number in range(mounted)]}
    read, data = [], {"lines": generated.encode("\n".join(secrets(8000)))}

    async def get(_resource, _namespace, name):
        read.append(name)
        return {"data": data}

    site = SimpleNamespace(api=SimpleNamespace(get=get), record=Record(namespace="team", name="a", spec={}))
    assert asyncio.run(why_failed(site, pod)) == f"Pod a: container main failed with exit code 1{shown}"
    assert len(read) < 20
