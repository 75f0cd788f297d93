"""Following a page of the manual as a reader would.

A `yaml` block that starts with `# NAME.yaml` is saved under that name. In a `console` block each `$` line is run, and
each line below it must be among what the command prints. "..." stands for any text.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from testkit.clusters.cluster import Cluster
from testkit.clusters.workspace import REPOSITORY

_BLOCK = re.compile(r"^```(yaml|console)\n(.*?)^```$", re.M | re.S)
_NO = re.compile(r"^error:|^ *\d+  would fail")
_VARYING = re.compile(r"-[a-z0-9]{8,10}-[a-z0-9]{5}\b|\b20\d\d-\d\d-\d\dT[0-9:]+Z|\bon [\w-]+$|\b(\d+m)?\d+s$|[│├└─]")


def follow(
    page: str, cluster: Cluster, directory: Path, programs: Sequence[Path], kubeconfig: Path | None = None
) -> Iterator[tuple[str, str]]:
    """Yields each command, with what it printed, once it has been checked. The default user is the administrator."""
    own = shutil.copy(kubeconfig or cluster.kubeconfig, directory / ".kubeconfig")
    env = {"KUBECONFIG": str(own), "PATH": os.pathsep.join((*map(str, programs), os.environ["PATH"]))}
    for language, text in _BLOCK.findall((REPOSITORY / "docs" / page).read_text()):
        if language == "yaml":
            if text.startswith("# "):
                (directory / text.splitlines()[0].removeprefix("# ")).write_text(text)
            continue
        for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
            command, *shown = step.splitlines()
            script = f"exec 2>&1; set -o pipefail; {command}"
            finished = cluster.run(["bash", "-c", script], env=env, cwd=directory, check=False)
            says_no = command.startswith("outlast diff") or any(map(_NO.search, shown))
            assert finished.returncode == says_no, f"$ {command}\n{finished.stdout}"
            printed = [_steady(line) for line in finished.stdout.splitlines()]
            for line in shown:
                pattern = ".*".join(map(re.escape, _steady(line).split("...")))
                assert any(re.fullmatch(pattern, each) for each in printed), (
                    f"$ {command}\n{finished.stdout}\nno {line}"
                )
            yield command, finished.stdout


def _steady(line: str) -> str:
    """Without pods' suffixes, times, nodes, ages and layout."""
    return " ".join(_VARYING.sub("", line).split())
