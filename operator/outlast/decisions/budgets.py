"""Finding the disruption budgets that may select a pod, without looking at all of its namespace's."""

from collections.abc import Iterable, Mapping

from outlast.api.objects import Key, Obj, dig, key_of

Label = tuple[str, str] | None  # None for the budgets that require no label by name and value


class BudgetIndex:
    """Each budget is filed under one of the labels that it requires: the one with the fewest so far."""

    def __init__(self) -> None:
        self._filed: dict[str, dict[Label, dict[str, Obj]]] = {}  # by namespace, label and name
        self._labels: dict[Key, Label] = {}

    def has_any(self, namespace: str) -> bool:
        return namespace in self._filed

    def add(self, budget: Obj) -> Label:
        namespace, name = key = key_of(budget)
        filed = self._filed.setdefault(namespace, {})
        required: list[Label] = list((dig(budget, "spec", "selector", "matchLabels") or {}).items())
        label = self._labels[key] = min(required, key=lambda each: len(filed.get(each, ())), default=None)
        filed.setdefault(label, {})[name] = budget
        return label

    def remove(self, key: Key) -> Label:
        label, filed = self._labels.pop(key), self._filed[key.namespace]
        del filed[label][key.name]
        if not filed[label]:
            del filed[label]
        if not filed:
            del self._filed[key.namespace]
        return label

    def under(self, namespace: str, labels: Iterable[Label]) -> list[Obj]:
        filed = self._filed.get(namespace, {})
        return [budget for label in labels for budget in filed.get(label, {}).values()]


def labels_to_search(pods: Iterable[Mapping[str, str]]) -> set[Label]:
    """Every budget that selects one of these pods is filed under one of the result."""
    return {None, *(label for labels in pods for label in labels.items())}
