"""Choosing a back end: the one that OUTLAST_BACKEND names, or else the best that this machine can run."""

import os

from testkit.clusters.cluster import Cluster
from testkit.clusters.control_plane import ControlPlane
from testkit.clusters.kind import Kind
from testkit.clusters.real_nodes import RealNodes
from testkit.clusters.tools import unavailable

BACKENDS: dict[str, type[Cluster]] = {backend.backend: backend for backend in (RealNodes, Kind, ControlPlane)}


def choose() -> tuple[type[Cluster], list[str]]:
    """The back end, and why each better one was passed over."""
    named = os.environ.get("OUTLAST_BACKEND")
    if named and named not in BACKENDS:
        raise ValueError(f"OUTLAST_BACKEND is {named!r}; expected one of {', '.join(BACKENDS)}")
    passed_over = []
    for backend in [BACKENDS[named]] if named else BACKENDS.values():
        if (obstacle := backend.obstacle()) is None:
            return backend, passed_over
        passed_over.append(f"{backend.backend} {obstacle}")
    raise ValueError(passed_over[0])


def running_pods() -> type[Cluster]:
    """The chosen back end, for a test that needs containers to run."""
    backend, passed_over = choose()
    if not backend.runs_pods:
        unavailable("; ".join(passed_over) or f"{backend.backend} runs no pods")
    return backend
