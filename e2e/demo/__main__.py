import time

from e2e.demo.stage import perform
from e2e.demo.story import Demo
from e2e.demo.terminal import show

start = time.monotonic()
perform(lambda cluster, installer: Demo(cluster, installer).play())
show(f"\nDone in {time.monotonic() - start:.0f} s, and the cluster is gone. `make sandbox` keeps one up.")
