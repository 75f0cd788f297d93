"""Leads a workspace's process group. When its standard input closes, ends the group and removes the directory."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path


def reap(directory: Path) -> None:
    group = os.getpid()
    sys.stdin.read()
    if os.fork():
        signal.pause()
    # The child leaves the group to survive it, and keeps standard output open so that the owner can wait for it.
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    for commands in directory.glob("**/on-close.jsonl"):
        for line in commands.read_text().splitlines():
            subprocess.run(json.loads(line), check=False)
    for _ in range(50):  # dying processes may still be writing
        shutil.rmtree(directory, ignore_errors=True)
        if not directory.exists():
            return
        time.sleep(0.1)


if __name__ == "__main__":
    reap(Path(sys.argv[1]))
