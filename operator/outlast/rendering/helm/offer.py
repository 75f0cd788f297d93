"""A template's chart, open or wrapped, prepared once for any number of renders."""

import base64
from collections.abc import Sequence
from typing import Any

import orjson

from outlast.api.errors import InvalidTemplate, OutlastError
from outlast.api.objects import Obj
from outlast.rendering import generated
from outlast.rendering.chart_archive import VALUES_FILE
from outlast.rendering.documents import merged
from outlast.rendering.helm import tenants
from outlast.rendering.helm.chart import Chart
from outlast.rendering.helm.engine import Output, Punctuation, render_chart
from outlast.rendering.helm.runs import Helm
from outlast.rendering.helm.values import open_values, wrapped_values
from outlast.rendering.jinja.environment import Program
from outlast.rendering.request import SourcedValue

_DISTINCT = 8  # a shorter text from a looked-up Secret may be in the objects by chance


class Offer:
    """A template's `spec.chart`, given as plain data. Raises InvalidTemplate or RenderFailed."""

    def __init__(self, spec: Obj) -> None:
        if "archive" not in spec:
            raise InvalidTemplate("its chart is stored in parts on a cluster; name the chart itself")
        try:
            packed = base64.b64decode(spec["archive"])
        except ValueError:
            raise InvalidTemplate("chart.archive is not base64") from None
        self._chart = Chart(packed)
        self._program = Program(VALUES_FILE, spec["values"]) if spec.get("values") else None
        self.is_open = bool(spec.get("open"))

    def open_values(self, given: Obj, sourced: Sequence[SourcedValue], sensitive: list[str], defaults: Obj) -> Obj:
        """The values for an open chart: the Operand's, over those of the policies' `defaults` that the chart knows."""
        own = open_values(self._chart, given, sourced, sensitive)
        return merged({name: value for name, value in defaults.items() if self._chart.has_value(name)}, own)

    def wrapped_values(self, variables: dict[str, Any]) -> Obj:
        return wrapped_values(self._program, variables)

    def render(self, helm: Helm, inputs: Obj, variables: dict[str, Any], sensitive: list[str]) -> Output:
        """Render the chart for one Operand.

        `variables` are Jinja's. Adds to `sensitive` the random secrets, and what came out of looked-up Secrets.
        """
        if self.is_open:
            values, punctuation = variables["values"], None
        else:
            values, punctuation = self._wrapped(inputs, variables, sensitive)
        output = render_chart(self._chart, helm, values, inputs, punctuation)
        sensitive += output.secrets
        if found := sorted(text for text in helm.secrets if len(text) >= _DISTINCT):
            rendered = orjson.dumps([obj for _, obj in output.objects]).decode()
            sensitive += (text for text in found if any(form in rendered for form in generated.disguises([text])))
        return output

    def _wrapped(self, inputs: Obj, variables: dict[str, Any], sensitive: list[str]) -> tuple[Obj, Punctuation | None]:
        resolved = variables["values"]
        given = tenants.given(inputs["values"], [text for _, text, _ in inputs["sourced"]])
        names = tenants.suspects(resolved, given, set(sensitive))
        values = wrapped_values(self._program, variables)

        def values_with(stand_in: str) -> Obj:
            try:
                safe = wrapped_values(
                    self._program, variables | {"values": tenants.harmless(resolved, stand_in, given)}
                )
            except OutlastError:  # the wrapper needs the punctuation, to parse the value, say
                safe = None
            shaped: Obj = tenants.in_the_shape_of(values, safe, stand_in)
            return shaped

        return values, Punctuation(names, values_with) if names else None
