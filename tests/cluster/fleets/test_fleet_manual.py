"""The commands of docs/fleet.md work as printed. They need no running pod, so the stand-in for the kubelets serves."""

import sys
from pathlib import Path

import pytest

from e2e.manual import follow
from testkit.clusters.tools import tool
from testkit.harness.handles import Operand
from testkit.harness.looking import image_of


@pytest.mark.usefixtures("operator")
def test_running_a_fleet(cluster, tmp_path):
    try:
        commands = list(follow("fleet.md", cluster, tmp_path, [Path(sys.executable).parent, tool("kubectl").parent]))
        assert commands[-1][0] == "outlast plan policy.yaml"
        images = {image_of(Operand(cluster, name, "ledgers")) for name in ("north", "south", "west")}
        assert images == {"localhost/web:1"}
    finally:
        cluster.delete("Namespace", "ledgers")
        for version in ("1.0.0", "1.1.0"):
            cluster.delete("OperandTemplate", f"ledger-{version}")
