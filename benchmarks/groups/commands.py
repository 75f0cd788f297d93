"""How soon the command line answers. It needs no cluster."""

import json
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks import fleet
from benchmarks.results import Options, Result, median_ratio
from outlast.authoring.folder import shipped_folder

SAMPLES = 11


def timed(command: list[object], input: str) -> float:
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), input=input, text=True, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


async def measure(options: Options) -> AsyncIterator[Result]:
    outlast = Path(sys.executable).with_name("outlast")
    operand = json.dumps(fleet.operand(fleet.keys(1)[0], package="web-service", values={"image": "example.org/a:1"}))
    commands = [
        [sys.executable, "-c", "pass"],
        [outlast, "--help"],
        [outlast, "render", "-", "--template", shipped_folder() / "web-service"],
    ]
    # In turns, so that a busy moment hits all alike. The first round fills the caches.
    rounds = [[timed(command, operand) for command in commands] for _ in range(SAMPLES + 1)]
    python, helps, renders = zip(*rounds[1:], strict=True)
    yield median_ratio("outlast --help / bare Python start", helps, python, 12)
    yield median_ratio("outlast render of web-service / bare Python start", renders, python, 50)
