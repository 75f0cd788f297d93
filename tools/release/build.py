"""Builds every file of a release from one copy of the source."""

import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from testkit.clusters.tools import tool
from testkit.clusters.workspace import REPOSITORY
from testkit.image.builders import Builder, run
from tools.generate.__main__ import generated
from tools.generate.kustomize import install_file
from tools.release import folder
from tools.release.names import Release

_SOURCES = ("operator/outlast", "templates")
_FILES = ("pyproject.toml", "README.md", "requirements.txt", "Dockerfile", ".dockerignore")
_DOCKERFILES = {"operator": "Dockerfile", "bundle": "config/bundle/Dockerfile", "catalog": "config/catalog.Dockerfile"}


def build(release: Release, builder: Builder, output: Path, say: Callable[[str], None]) -> None:
    """Build all files of a release into `output`, whose files change only once everything is built."""
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.resolve(), prefix=".building-") as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "built")
        _copy_source(release, source)
        say("Building the wheel and the chart")
        run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", built, source])
        run([tool("helm"), "package", source / "config/helm", "--destination", built])
        (built / "install.yaml").write_text(install_file(release.image()), encoding="utf-8")
        shutil.copy(source / "config/olm-v1.yaml", built)
        for part, dockerfile in _DOCKERFILES.items():
            say(f"Building {release.image(part)}")
            version = f"--label=org.opencontainers.image.version={release.version}"
            builder.build(source / dockerfile, release.image(part), built / release.archive(part), version)
        folder.seal(built, release, builder.stand_ins)
        folder.replace(output, built)


def _copy_source(release: Release, source: Path) -> None:
    """Copy the source, with the release's images in the installers and as the default of `outlast install`."""
    for name in _SOURCES:
        shutil.copytree(REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in _FILES:
        shutil.copy(REPOSITORY / name, source)
    for name, text in generated(release.image(), release.image("bundle"), release.image("catalog")).items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text, encoding="utf-8")
    package = source / "operator/outlast/__init__.py"
    setting = f'IMAGE_REPOSITORY = "{release.repository}"'
    package.write_text(re.sub(r'^IMAGE_REPOSITORY = ".*?"', setting, package.read_text(), flags=re.M))
