"""Runs commands in view of the reader."""

import re
import shlex

from rich.console import Console

from testkit.clusters.cluster import Cluster
from testkit.clusters.tools import tool

_console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)


def heading(text: str) -> None:
    _console.print(f"\n== {text}", style="bold")


def note(text: str) -> None:
    _console.print(text, style="yellow")


def show(text: str) -> None:
    if text.strip():
        _console.print(re.sub(" +$", "", text.rstrip(), flags=re.M))


def verdict(holds: bool, text: str) -> None:
    if not holds:
        raise AssertionError(f"this did not hold: {text}")
    _console.print(f"ok: {text}", style="green")


def run(cluster: Cluster, line: str, input: str | None = None) -> None:
    _console.print(f"$ {line}" + (f" <<EOF\n{input}EOF" if input else ""), style="cyan")
    program, *arguments = shlex.split(line)
    if program == "kubectl":
        show(cluster.kubectl(*arguments, input=input))
    elif program == "helm":
        show(cluster.run([tool("helm"), *arguments]).stdout)
    else:
        finished = cluster.outlast(*arguments, input=input, timeout=300, env={"OUTLAST_HELM": str(tool("helm"))})
        show(finished.stdout + finished.stderr)
