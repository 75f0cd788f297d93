"""Which Operands a new leader may repair from the record alone."""

import pytest

from outlast.api.labels import FINALIZER
from outlast.api.record import Past, Record, Revision
from outlast.decisions.operand.resting import revision_at_rest

SPEC = {"package": "app"}
SETTLED = Revision(number=2, version="1.0.0", inputs="digest", objects=[], settled=True)
RECORD = Record(
    namespace="team", name="app", spec=SPEC, current=SETTLED, history=[Past(number=2, version="1.0.0", started=0)]
)


def operand(spec=SPEC, revision=2, **metadata):
    metadata = {"namespace": "team", "name": "app", "finalizers": [FINALIZER], **metadata}
    return {"metadata": metadata, "spec": spec, "status": {"history": [{"revision": revision}]}}


def test_a_settled_operand_that_asks_for_nothing_new_is_at_rest():
    assert revision_at_rest(operand(), RECORD) is SETTLED


NOT_AT_REST = {
    "deleted": (operand(deletionTimestamp="2030-01-01T00:00:00Z"), RECORD),
    "released": (operand(finalizers=[]), RECORD),
    "edited": (operand(SPEC | {"drift": {"mode": "Warn"}}), RECORD),
    "suspended": (operand(SPEC | {"suspend": True}), RECORD.but(spec=SPEC | {"suspend": True})),
    "record is older than the status": (operand(revision=3), RECORD),
    "changing": (operand(), RECORD.but(current=SETTLED.but(settled=False))),
    "rebuilt": (operand(), RECORD.but(current=SETTLED.but(inputs=""))),
}


@pytest.mark.parametrize("case", NOT_AT_REST)
def test_any_other_waits_for_a_whole_pass(case):
    assert revision_at_rest(*NOT_AT_REST[case]) is None
