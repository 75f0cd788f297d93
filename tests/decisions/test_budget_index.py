import random

from outlast.api.objects import key_of, selects
from outlast.decisions.budgets import BudgetIndex, labels_to_search


def budget(name: str, selector) -> dict:
    return {"metadata": {"namespace": "team", "name": name}, "spec": {"selector": selector}}


def test_no_budget_that_selects_a_pod_is_missed():
    chance, index = random.Random(17), BudgetIndex()

    def some_labels():
        return {name: chance.choice("xy") for name in "abc" if chance.random() < 0.6}

    selectors = [None, {}, {"matchExpressions": [{"key": "a", "operator": "Exists"}]}]
    selectors += [{"matchLabels": some_labels()} for _ in range(40)]
    budgets = [budget(f"b{number}", selector) for number, selector in enumerate(selectors)]
    for each in budgets:
        index.add(each)
    for pod in (some_labels() for _ in range(50)):
        near = index.under("team", labels_to_search([pod]))
        assert all(each in near for each in budgets if selects(each["spec"]["selector"], pod))
    for each in budgets:
        index.remove(key_of(each))
    assert not index.has_any("team")


def test_a_pod_is_compared_with_few_of_a_thousand_budgets_that_share_a_label():
    index = BudgetIndex()
    for number in range(1000):
        index.add(budget(f"b{number}", {"matchLabels": {"app": "web", "instance": f"i{number}"}}))
    assert len(index.under("team", labels_to_search([{"app": "web", "instance": "i7"}]))) == 2
