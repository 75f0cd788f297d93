"""What is past a limit is refused with its cause, and costs no other tenant anything."""

import base64
import gzip

import pytest

from outlast.api import limits
from testkit.clusters.client import ApiError
from testkit.harness.waiting import eventually

NOTES = """
    {% for n in range(values.count) %}
    ---
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: "{{ operand.name }}-{{ n }}"}
    data: {note: "{{ values.note * values.times }}"}
    {% endfor %}
"""
PARAMETERS = {
    "type": "object",
    "properties": {
        "count": {"type": "integer", "default": 1},
        "times": {"type": "integer", "default": 1},
        "note": {"type": "string", "default": "x"},
        "free": {"type": "object", "additionalProperties": True},
    },
}


def nested(depth: int) -> dict:
    return {"a": nested(depth - 1) if depth > 1 else 1}


def note_of(operand) -> str:
    return operand.object("ConfigMap", f"{operand.name}-0")["data"]["note"]


@pytest.fixture
def notes(publish):
    return publish(NOTES, parameters=PARAMETERS)


def test_too_much_is_refused_and_what_runs_stays(notes, create_operand):
    hello = create_operand(notes)
    hello.wait()
    for values, reason, message in [
        ({"count": limits.OBJECTS + 1}, "RenderFailed", f"more than {limits.OBJECTS} objects"),
        ({"count": 20, "times": 900 * limits.KIB}, "RenderFailed", "MiB"),
        ({"times": 4 * limits.SANDBOX_BYTES}, "RenderFailed", "limit"),
        ({"note": "x" * limits.VALUES_BYTES}, "InvalidValues", f"{limits.VALUES_BYTES // limits.KIB} KiB"),
    ]:
        hello.patch(values={"count": None, "times": None, **values})
        hello.wait("Ready", "False", reason, message)
        assert [each["data"] for each in hello.objects("ConfigMap")] == [{"note": "x"}]
    hello.patch(values={"note": "y"})
    hello.wait()
    assert note_of(hello) == "y"


# Past the limit, past what pydantic will read, and past what orjson will write.
@pytest.mark.parametrize("depth", [limits.VALUES_DEPTH + 1, 210, 300])
def test_values_of_any_depth_are_refused_and_stop_no_one(notes, create_operand, depth):
    deep, neighbour = create_operand(notes, "deep"), create_operand(notes, "neighbour")
    deep.wait()
    deep.patch(values={"free": nested(depth)})
    deep.wait("Ready", "False", "InvalidValues", f"more than {limits.VALUES_DEPTH} levels")
    neighbour.patch(values={"note": "served"})
    eventually(lambda: note_of(neighbour) == "served")
    deep.patch(values=None)
    deep.wait()


def test_a_template_past_the_size_limit_is_refused(publish, create_operand):
    with pytest.raises(ApiError, match=r"spec\.manifestsGzip: Too long"):
        publish(None, manifestsGzip="A" * (limits.STORED_TEMPLATE_BYTES + 4))
    bomb = base64.b64encode(gzip.compress(b"#" * (limits.TEMPLATE_BYTES + 1))).decode()
    hello = create_operand(publish(None, manifestsGzip=bomb))
    hello.wait("Ready", "False", message=f"limit of {limits.TEMPLATE_BYTES // limits.MIB} MiB")
