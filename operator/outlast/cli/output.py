"""Printing. Results go to stdout; notes, prompts and progress go to stderr.

Names and messages come from users and from the cluster, so nothing here reads markup, and control characters are
shown rather than sent to the terminal.
"""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from outlast.cli.exits import Exit, Failure

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

_UNWRAPPED = 10_000  # as with kubectl, a row in a pipe is one line however long it is


def plain(value: object) -> str:
    """Text that is safe to print. Line breaks stay."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(value))


def styled(value: object, style: str = "") -> "Text":
    """One line of safe text, in a colour."""
    from rich.text import Text

    return Text(plain(value).replace("\n", " "), style)


def console(*, err: bool = False) -> "Console":
    from rich.console import Console

    return Console(
        stderr=err,
        markup=False,
        emoji=False,
        highlight=False,
        # rich's own reading of NO_COLOR keeps bold and dim.
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        width=None if (sys.stderr if err else sys.stdout).isatty() else _UNWRAPPED,
    )


def say(message: object = "", colour: str | None = None, *, err: bool = False) -> None:
    """Print a line, without the cost of importing rich. `colour` is one of click's."""
    coloured = colour and not os.environ.get("NO_COLOR")
    click.echo(click.style(plain(message), fg=colour) if coloured else plain(message), err=err)


def note(message: object) -> None:
    say(message, err=True)


def warn(message: object) -> None:
    say(f"warning: {message}", "yellow", err=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A table in kubectl's manner. A cell is a `styled` text or any value; None shows as a dash."""
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, padding=(0, 3, 0, 0), pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(header.upper(), no_wrap=True)
    for row in rows:
        table.add_row(*(c if isinstance(c, Text) else styled("-" if c in (None, "") else c) for c in row))
    screen = console()
    screen.width = _UNWRAPPED  # a name that is cut short cannot be copied
    with screen.capture() as captured:
        screen.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()), color=True)


def print_data(data: Any, output: str) -> None:
    """-o json or -o yaml."""
    if output == "json":
        click.echo(json.dumps(data, indent=2))
    else:
        from outlast.manifests.files import dump_documents

        click.echo(dump_documents([data]).removeprefix("---\n"), nl=False)


def confirm(question: str, *, yes: bool) -> None:
    """Go on only under --yes, or on a yes from the user."""
    if yes:
        return
    click.echo(f"{plain(question)} [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        click.echo(err=True)
    if answer.strip().lower() not in ("y", "yes"):
        raise Failure("not confirmed, so nothing was changed; --yes skips the question", Exit.NO)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
