"""Runs the demo: `python -m tools.demo`."""

import time

from tools.demo.stage import perform
from tools.demo.story import Demo
from tools.demo.terminal import show

start = time.monotonic()
perform(lambda cluster, installer: Demo(cluster, installer).play())
show(f"\nDone in {time.monotonic() - start:.0f} s, and the cluster is gone. `make sandbox` keeps one up.")
