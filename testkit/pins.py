"""The versions that the tests were locked to, for tests that run pip."""

import re
from pathlib import Path

from testkit.clusters.workspace import REPOSITORY


def write_constraints(path: Path) -> Path:
    """Write the pinned versions as a constraints file. Hashes are left out, or pip would want one for outlast."""
    path.write_text("\n".join(re.findall(r"^\S+==[^\\]+", (REPOSITORY / "requirements-dev.txt").read_text(), re.M)))
    return path
