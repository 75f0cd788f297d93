"""Whether this machine has a Docker engine."""

import shutil
import subprocess
from pathlib import Path


def docker_obstacle() -> str | None:
    """Asks only the client. An engine that is there but does not answer then fails in its own words."""
    if not shutil.which("docker"):
        return "needs Docker"
    command = ["docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]
    host = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    if host.startswith("unix://") and not Path(host.removeprefix("unix://")).exists():
        return "needs a Docker engine"
    return None
