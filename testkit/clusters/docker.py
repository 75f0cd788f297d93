"""Whether this machine has a Docker engine."""

import shutil
import subprocess
from pathlib import Path


def docker_obstacle() -> str | None:
    """Why Docker cannot be used on this machine, if it cannot.

    Only the client is asked, so an engine that is there but does not answer fails later, with its own message.
    """
    if not shutil.which("docker"):
        return "needs Docker"
    command = ["docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]
    host = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    if host.startswith("unix://") and not Path(host.removeprefix("unix://")).exists():
        return "needs a Docker engine"
    return None
