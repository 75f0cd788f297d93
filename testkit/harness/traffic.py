"""A steady trickle of requests to a Service, from inside the cluster's network."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from testkit.clusters.cluster import Cluster
from testkit.harness.waiting import consistently, eventually


class RequestLoop:
    """Runs for the length of a `with` block, and `limit` seconds at most. Each request is a new connection."""

    def __init__(
        self, cluster: Cluster, service: str, namespace: str, path: str = "/", rate: float = 20, limit: float = 600
    ) -> None:
        self.answers = Counter[str]()
        self.failures: list[str] = []
        address, port = cluster.service_address(service, namespace)
        self._request = lambda: cluster.http_get(address, port, path, timeout=5)
        self._pause = 1 / rate
        self._limit = limit
        self._stop = threading.Event()
        self._thread = ThreadPoolExecutor(1)

    @property
    def succeeded(self) -> int:
        return self.answers.total()

    def __enter__(self) -> Self:
        # kube-proxy learns of a ready pod a moment after the API server does.
        eventually(lambda: consistently(lambda: self._request() is not None, 0.5) is None)
        self._running = self._thread.submit(self._run)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.shutdown()
        self._running.result()  # a loop that died would report no failures

    def _run(self) -> None:
        deadline = time.monotonic() + self._limit
        while time.monotonic() < deadline:
            try:
                self.answers[self._request().strip()] += 1
            except (OSError, RuntimeError) as error:
                self.failures.append(f"{time.strftime('%H:%M:%S')} {error!r}")
            if self._stop.wait(self._pause):
                return
        self.failures.append(f"the loop reached its limit of {self._limit:g} s and saw nothing after that")
