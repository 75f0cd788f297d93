"""The entry point. It imports a command only when that is called, so `--help` needs nothing but click."""

import importlib
import io
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

import click
from click.shell_completion import CompletionItem

from outlast import __version__
from outlast.api.errors import OutlastError
from outlast.cli.exits import Exit, Failure

# The command `foo` is `command` in cli/commands/foo.py.
SECTIONS = {
    "Write templates": {
        "init": "Start a template, from nothing, from your manifests or from a chart.",
        "lint": "Check a template.",
        "render": "Print what an Operand would apply, offline.",
        "test": "Run a template's tests, offline or on a cluster.",
        "plan": "Show what a template, chart or policy would do to the whole fleet.",
        "publish": "Put a template on the cluster.",
        "push": "Put a template in an OCI registry.",
    },
    "Look at Operands": {
        "catalog": "List the packages that a namespace may use, and their values.",
        "list": "List Operands and orphans, with their live health.",
        "status": "Show an Operand's objects, health and causes.",
        "history": "Show what each revision changed, and who changed it.",
        "diff": "Show what applying an Operand would change and restart.",
        "preflight": "Check whether an uninstall or a drain would harm anything.",
    },
    "Change Operands": {
        "adopt": "Turn a running Helm release into an Operand.",
        "approve": "Approve a version.",
        "suspend": "Stop applying, repairing and rolling back.",
        "resume": "Undo a suspend, showing first what will be reverted.",
        "reconcile": "Retry now, or resume a halted rollout.",
        "rollback": "Go back to an earlier revision, or withdraw a release.",
        "rotate": "Replace a generated secret or certificate.",
    },
    "Run the operator": {
        "install": "Put the operator on the cluster.",
        "uninstall": "Take it off, leaving the operands running.",
        "run": "Run the operator in this process.",
    },
    "Recover or leave": {
        "release": "Drop outlast's finalizers once the operator is gone.",
        "restore": "Recreate Operands and their templates from the records.",
        "remove": "Tear down an orphan.",
        "eject": "Leave plain manifests or a Helm release, and no trace of outlast.",
    },
    "Set up your shell": {
        "completion": "Print a completion script for bash, zsh or fish.",
    },
}
COMMANDS = {name: summary for section in SECTIONS.values() for name, summary in section.items()}

_CONNECTION_FLAGS = ("--kubeconfig", "--context", "--cluster", "--user", "--as", "--as-group", "--as-uid")
_VALUE_FLAGS = (*_CONNECTION_FLAGS, "-n", "--namespace", "-o", "--output")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"outlast.cli.commands.{cmd_name}").command
        command.name = cmd_name
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from difflib import get_close_matches

            hint = "".join(f" Did you mean {name!r}?" for name in get_close_matches(args[0], COMMANDS, n=1))
            ctx.fail(f"No such command {args[0]!r}.{hint}")
        return super().resolve_command(ctx, args)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Hand flags that stand before the command to the command, as kubectl does."""
        flags: list[list[str]] = []
        rest = list(args)
        while rest and rest[0].startswith("-") and rest[0] not in ("--version", "--"):
            count = 2 if rest[0] in _VALUE_FLAGS else 1
            flags.append(rest[:count])
            del rest[:count]
        if not flags or not rest or rest[0].startswith("-"):
            return super().parse_args(ctx, args)
        command = self.get_command(ctx, rest[0])
        taken = {name for p in (command.params if command else ()) for name in p.opts}
        if "--kube-cluster" in taken:  # its own --cluster takes no name
            flags = [[re.sub("^--cluster(?==|$)", "--kube-cluster", first), *more] for first, *more in flags]
        # An alias that pins the cluster should still work for the commands that need none.
        unused = set(_CONNECTION_FLAGS) - taken
        moved = [word for flag in flags if flag[0].partition("=")[0] not in unused for word in flag]
        return super().parse_args(ctx, [rest[0], *moved, *rest[1:]])

    def invoke(self, ctx: click.Context) -> object:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # click would exit with 1, which here means "no"
            # Python flushes stdout again as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return Exit.BROKEN_PIPE
        return result

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [CompletionItem(name, help=text) for name, text in COMMANDS.items() if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)


cli = Commands(
    "outlast",
    help="Install and look after applications that keep running when their operator is gone.",
    epilog="Commands take kubectl's --kubeconfig, --context, --as, -n, -A and -o where they apply. "
    "Run a command with --help for its flags.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
click.version_option(__version__, prog_name="outlast", message="%(prog)s %(version)s")(cli)


def program() -> str:
    """The name that the user typed, for usage lines and hints."""
    return "kubectl outlast" if os.path.basename(sys.argv[0]).startswith("kubectl-") else "outlast"


def main(args: Sequence[str] | None = None) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal's encoding has every character
    sys.exit(_call(args))


def _call(args: Sequence[str] | None) -> int:
    try:
        code = cli.main(args, prog_name=program(), complete_var="_OUTLAST_COMPLETE", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return Exit.ERROR
    except click.Abort:
        return Exit.INTERRUPTED
    except OutlastError as error:
        return _fail(str(error), error.code if isinstance(error, Failure) else Exit.ERROR)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), Exit.ERROR)
    return code if isinstance(code, int) else Exit.OK


def _fail(message: str, code: Exit) -> Exit:
    from outlast.cli.output import plain

    click.echo(f"error: {plain(message)}", err=True)
    return code
