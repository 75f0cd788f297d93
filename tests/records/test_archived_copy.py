"""What `outlast restore` brings back must be offered, or refused, as the original was."""

import pytest

from outlast.api import labels
from outlast.decisions.releases import release_of
from outlast.records.archive import _copy


@pytest.mark.parametrize(("signer", "offered"), [({labels.VERIFIED_BY: "a key"}, True), ({}, False)])
def test_a_copy_keeps_the_outcome_of_its_verification(signer, offered):
    verification = {labels.DIGEST: "sha256:1", labels.VERIFIED_WITH: "all keys", **signer}
    template = {
        "apiVersion": labels.API_VERSION,
        "kind": "OperandTemplate",
        "metadata": {"name": "app-1.0.0", "annotations": {**verification, labels.REQUESTED_AT: "now"}},
        "spec": {"package": "app", "version": "1.0.0"},
    }
    assert _copy(template)["metadata"]["annotations"] == verification
    assert release_of(_copy(template), []).offered is offered
