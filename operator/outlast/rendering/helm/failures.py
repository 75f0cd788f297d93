"""Putting Helm's errors into our form: the chart's file and line first, on one line."""

import re

from outlast.api.errors import InvalidValues, RenderFailed

_ADVICE = "Use --debug flag to render out invalid YAML"
_REFUSED = re.compile(r"execution error at \((?P<file>[^()]+?):(?P<line>\d+)(?::\d+)?\): (?P<problem>.*)", re.DOTALL)
_SYNTAX = re.compile(r"parse error at \((?P<file>[^()]+?):(?P<line>\d+)(?::\d+)?\): (?P<problem>.*)", re.DOTALL)
_YAML = re.compile(r"YAML parse error on (?P<file>[^:]+): (?:error converting YAML to JSON: yaml: )?(?P<problem>.*)")
_STEP = re.compile(r'(?:template: )?(?P<file>[^\s:]+):(?P<line>\d+):\d+:?\s+executing "[^"]*" at (?P<at><.*?>):\s+')
_SCHEMA = "values don't meet the specifications of the schema(s) in the following chart(s):"
_SCHEMA_ROW = re.compile(r"\s*- (?:at '(?P<pointer>[^']*)'|(?P<dotted>[^\s:]+)): (?P<problem>.*)")
_UNPARSED = re.compile(r"\S+:\d+: invalid template: |helm: .*cannot load values\.yaml")
_LOG_LINE = re.compile(r"^(?:(?:time=\S+ )?level=\w+ |WARNING: |[IWE]\d{4} |\w+\.go:\d+: ).*\n?", re.MULTILINE)


def explained(stderr: str) -> InvalidValues | RenderFailed:
    """Make an error of ours from what Helm printed.

    `required`, `fail` and the schema refuse values. Anything else is the chart's or the cluster's fault.
    """
    text = _LOG_LINE.sub("", stderr).replace(_ADVICE, "").strip().removeprefix("Error: ")
    if _SCHEMA in text:
        return InvalidValues(_schema_problems(text.partition(_SCHEMA)[2]))
    if found := _REFUSED.match(text):
        return InvalidValues(f"{found['file']}:{found['line']}: {_one_line(found['problem'])}")
    if found := _SYNTAX.match(text):
        return RenderFailed(f"{found['file']}:{found['line']}: invalid template: {_one_line(found['problem'])}")
    if found := _YAML.match(text):
        return RenderFailed(f"{found['file']}: what it renders is not valid YAML: {_one_line(found['problem'])}")
    if steps := list(_STEP.finditer(text)):
        first, last = steps[0], steps[-1]
        via = f" (called from {first['file']}:{first['line']})" if last["file"] != first["file"] else ""
        return RenderFailed(f"{last['file']}:{last['line']}: {last['at']}: {_one_line(text[last.end() :])}{via}")
    if text.startswith("chart requires kubeVersion"):
        return RenderFailed(f"Chart.yaml: the {_one_line(text)}")
    if "invalid release name" in text:
        return RenderFailed("the Operand's name is the Helm release's, which may have at most 53 characters")
    if text.startswith("unknown flag"):
        return RenderFailed(f"this helm is too old ({_one_line(text)}); install Helm 3.17 or later")
    return RenderFailed(f"helm: {_one_line(text or stderr) or 'it failed, and did not say why'}")


def is_about_syntax(message: str) -> bool:
    """Whether an explained error says that a file of the chart cannot be parsed, which no value can mend."""
    return _UNPARSED.match(message) is not None


def _schema_problems(report: str) -> str:
    """Put Helm's report on values.schema.json on one line. Helm 3 names a value as a.b, and Helm 4 as /a/b."""
    problems, chart = [], ""
    for line in filter(str.strip, report.splitlines()):
        if row := _SCHEMA_ROW.fullmatch(line):
            path = (row["pointer"] or "").replace("/", ".") or f".{row['dotted'] or '(root)'}".replace(".(root)", "")
            problems.append(f"{chart}values{path}: {row['problem']}")
            chart = ""
        elif line.endswith(":") and " " not in line:
            chart = f"{line[:-1]}/values.schema.json: "
        else:
            problems.append(chart + line.strip())
            chart = ""
    return "; ".join(problems)


def _one_line(text: str) -> str:
    return " ".join(text.split())
