"""The Operands in a template's `examples/` folder."""

from pathlib import Path

from outlast.authoring.folder import EXAMPLES, is_chart
from outlast.authoring.reading import read_bytes


def example_files(path: Path) -> list[Path]:
    """The files in `examples/`.

    A chart may keep values files in a folder of this name, so there only those count that name outlast's API.
    """
    found = (file for pattern in ("*.y*ml", "*.json") for file in (path / EXAMPLES).glob(pattern))
    files = sorted(file for file in found if not file.name.startswith("."))
    return [file for file in files if not is_chart(path) or b"outlast.dev/v1" in read_bytes(file)]
