"""Operands that go through each stage side by side, one of them undisturbed."""

import pprint

from testkit.harness.handles import Operand
from testkit.harness.operator import Operator
from testkit.harness.proxy import Call
from testkit.harness.waiting import eventually
from tests.cluster.faults.outcome import Observer, differences, family
from tests.cluster.faults.stages import Stage

PATIENCE = 90


class Fleet:
    def __init__(self, operator: Operator, package: str, undisturbed: str, disturbed: list[str]) -> None:
        self.undisturbed, self.disturbed = undisturbed, disturbed
        self._namespaces = [undisturbed, *disturbed]
        self._families = {family(namespace): namespace for namespace in self._namespaces}
        self._cluster, self._package = operator.cluster, package
        self._observer = Observer(operator, self._namespaces)
        self._passwords: dict[str, set[str]] = {namespace: set() for namespace in self._namespaces}

    def concerned(self, call: Call) -> str | None:
        """The namespace of the Operand on whose behalf a call is made. Events are nobody's: nothing depends on them."""
        if call.resource == "events":
            return None
        text = f"{call.path}/ {call.body[:2000]!r}"
        found = (n for n in self._namespaces if any(f"{n}{end}" in text for end in '/."'))
        return next(found, None) or next((n for name, n in self._families.items() if name in text), None)

    def begin(self, stage: Stage) -> None:
        self._observer.mark()
        for namespace in self._namespaces:
            stage.begin(Operand(self._cluster, "app", namespace), self._package)

    def wait(self, stage: Stage, *, besides=()) -> None:
        """Until the undisturbed Operand has ended the stage, and the others have come to the very same."""

        def alike() -> bool:
            outcomes = self._observer.outcomes()
            for namespace, outcome in outcomes.items():
                self._passwords[namespace] |= outcome.passwords
            expected = outcomes[self.undisturbed].facts
            brief = {name: "..." if " " in name else fact for name, fact in expected.items()}
            assert stage.is_over(expected), f"the undisturbed {stage.name} is not over: {pprint.pformat(brief)}"
            for namespace in self.disturbed:
                found = namespace not in besides and differences(outcomes[namespace].facts, expected)
                assert not found, f"{stage.name} in {namespace}: {pprint.pformat(found, width=160)}"
            return True

        eventually(alike, PATIENCE)
        changed = [namespace for namespace, seen in self._passwords.items() if len(seen) > 1]
        assert not changed, f"a password changed by the end of the {stage.name}"
        assert self._passwords[self.undisturbed]
