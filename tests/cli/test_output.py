import json
import os
import pty
import subprocess
import sys

import pytest
import yaml

from outlast.cli import output

AWKWARD = "[red]a[/red] :smile: \x1b[2J\x07"


def test_a_table_shows_text_as_it_is_and_in_full(capsys):
    output.print_table(["name", "message"], [["n" * 300, AWKWARD], ["two\nlines", None]])
    header, first, second = capsys.readouterr().out.splitlines()
    assert header.split() == ["NAME", "MESSAGE"]
    assert first == "n" * 300 + "   [red]a[/red] :smile: \\x1b[2J\\x07"
    assert second.split() == ["two", "lines", "-"]


@pytest.mark.parametrize(("format", "load"), [("json", json.loads), ("yaml", yaml.safe_load)])
def test_data_reads_back_the_same(capsys, format, load):
    data = {"version": "1.10", "answer": "no", "text": AWKWARD, "items": [None, 1]}
    output.print_data(data, format)
    assert load(capsys.readouterr().out) == data


@pytest.mark.parametrize("no_color", ["", "1"])
@pytest.mark.parametrize("call", ["say('a', 'red')", "print_table(['a'], [[styled('b', 'red')]])"])
def test_a_terminal_gets_colour_unless_it_asks_for_none(call, no_color):
    reader, terminal = pty.openpty()
    env = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run(
        [sys.executable, "-c", f"from outlast.cli.output import *; {call}"], stdout=terminal, env=env, check=True
    )
    shown = os.read(reader, 4096)
    os.close(reader), os.close(terminal)
    assert (b"\x1b[" in shown) == (not no_color)


PROGRESS = """
from outlast.cli.progress import State, display
with display() as show:
    for state in (State("[b]one"), State("[b]one"), State("two", details=("why",), fraction=0.5)):
        show(state)
"""


def test_progress_is_logged_once_for_each_change():
    finished = subprocess.run([sys.executable, "-c", PROGRESS], capture_output=True, text=True, check=True)
    assert (finished.stdout, finished.stderr) == ("", "[b]one\ntwo\n  why\n")


def test_progress_is_drawn_in_a_terminal():
    reader, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", PROGRESS], stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(reader, 65536).decode()
    os.close(reader), os.close(terminal)
    assert all(part in shown for part in ("two", "why", "━"))
