"""Shell completion, for `outlast` and for `kubectl outlast`."""

import sys

import click
from click.shell_completion import ShellComplete, get_completion_class

from outlast.cli.main import cli

_VARIABLE = "_OUTLAST_COMPLETE"
# Cobra's directives, which kubectl reads from the last line.
_FILES, _NO_FILES = ":0", ":4"


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print a completion script for bash, zsh or fish.

    `kubectl outlast` needs no script besides kubectl's own.

    \b
    source <(outlast completion bash)
    outlast completion fish > ~/.config/fish/completions/outlast.fish
    """
    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(completer(cli, {}, "outlast", _VARIABLE).source())


def for_kubectl() -> None:
    """`kubectl_complete-outlast`: kubectl calls it with the words typed so far, the unfinished one last."""
    *words, incomplete = sys.argv[1:] or [""]
    items = ShellComplete(cli, {}, "outlast", _VARIABLE).get_completions(words, incomplete)
    for item in items:
        if item.type == "plain":
            click.echo(f"{item.value}\t{item.help}" if item.help else item.value)
    click.echo(_FILES if any(item.type != "plain" for item in items) else _NO_FILES)
