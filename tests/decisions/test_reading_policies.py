"""A policy in a file has not met the API server's rules, and `outlast diff` reads such files."""

import pytest

from outlast.decisions.policies.policy import Policy


@pytest.mark.parametrize(
    ("term", "is_sound"),
    [
        ({"operator": "In"}, False),
        ({"operator": "NotIn", "values": []}, False),
        ({"operator": "Exists", "values": ["a"]}, False),
        ({"operator": "In", "values": ["a"]}, True),
        ({"operator": "DoesNotExist", "values": []}, True),
    ],
)
def test_a_selector_has_values_where_its_operator_needs_them(term, is_sound):
    match = {"namespaceSelector": {"matchExpressions": [{"key": "tier", **term}]}}
    problem = Policy.of({"metadata": {"name": "p"}, "spec": {"match": match}}).problem
    assert problem is None if is_sound else "matchExpressions[0]: In and NotIn need values" in problem
