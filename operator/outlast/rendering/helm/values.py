"""The values that Helm gets: an open chart's are the Operand's, and a wrapped chart's come from values.yaml.j2."""

from collections.abc import Sequence
from typing import Any

from outlast.api.errors import InvalidValues
from outlast.api.objects import Obj, clone, dig
from outlast.manifests.parser import parse
from outlast.manifests.tree import TextError
from outlast.rendering import documents
from outlast.rendering.helm.chart import Chart
from outlast.rendering.jinja.environment import Program
from outlast.rendering.jinja.filling import build_mapping
from outlast.rendering.parameters.schema import dotted
from outlast.rendering.request import SourcedValue
from outlast.rendering.values import bounded, put, steps


def open_values(chart: Chart, given: Obj, sourced: Sequence[SourcedValue], sensitive: list[str]) -> Obj:
    """Join an Operand's values with those of `valuesFrom`.

    A single value is text, unless the chart's default for it is a number, a boolean, a list or a mapping.
    """
    values = clone(bounded(documents.underlaid(bounded(given), sourced, sensitive)))
    for source in sourced:
        if source.path != documents.WHOLE:
            path = steps(source.path)
            is_text = isinstance(dig(chart.defaults, *path), str | None)
            put(values, path, source.text if is_text else _parsed(source, path, sensitive))
    return bounded(values)


def wrapped_values(program: Program | None, variables: dict[str, Any]) -> Obj:
    return clone(build_mapping(program.run(dict(variables)))) if program else {}


def _parsed(source: SourcedValue, path: tuple[str, ...], sensitive: list[str]) -> Any:
    try:
        found = parse(source.text)
    except TextError as error:
        raise InvalidValues(f"valuesFrom: line {error.line} of the text for {dotted(path)} is not valid YAML") from None
    value = found[0].root if len(found) == 1 else source.text
    if source.secret:
        sensitive.extend(documents.secrets_in(value, path[-1]))
    return value
