"""Writes config/ and docs/reference/: `python -m tools.generate [--check]`."""

from pathlib import Path

import click

from outlast.installers.manager import DEFAULT_IMAGE
from tools.generate.bundle import BUNDLE_IMAGE, CATALOG_DOCKERFILE, CATALOG_IMAGE, bundle_files, catalog_files
from tools.generate.chart import chart_files
from tools.generate.kustomize import kustomize_files
from tools.generate.olm_v1 import extension_file
from tools.generate.reference import reference_files
from tools.generate.text import Files

# A file in these that is no longer generated would still be installed, so it counts as stale.
_OWNED = ("crd", "rbac", "manager", "samples", "helm", "bundle", "catalog")


def generated(image: str, bundle_image: str, catalog_image: str) -> Files:
    folders = {
        "config": kustomize_files(image),
        "config/helm": chart_files(image),
        "config/bundle": bundle_files(image),
        "config/catalog": catalog_files(image, bundle_image),
        "docs/reference": reference_files(),
    }
    return {
        **{f"{folder}/{name}": text for folder, files in folders.items() for name, text in files.items()},
        "config/catalog.Dockerfile": CATALOG_DOCKERFILE,
        "config/olm-v1.yaml": extension_file(catalog_image),
    }


def stale(root: Path, files: Files) -> list[str]:
    present = {
        path.relative_to(root).as_posix()
        for folder in _OWNED
        for path in (root / "config" / folder).rglob("*")
        if path.is_file()
    }
    current = {name for name, text in files.items() if (root / name).exists() and _read(root / name) == text}
    return sorted((present | set(files)) - current)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@click.command()
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if a file is out of date.")
@click.option(
    "--root", type=click.Path(file_okay=False, path_type=Path), default=".", help="The folder to write under."
)
@click.option("--image", default=DEFAULT_IMAGE, show_default=True, help="The operator's image.")
@click.option("--bundle-image", default=BUNDLE_IMAGE, show_default=True, help="The image that the catalog points to.")
@click.option("--catalog-image", default=CATALOG_IMAGE, show_default=True, help="The image that OLM v1 is pointed to.")
def main(check: bool, root: Path, image: str, bundle_image: str, catalog_image: str) -> None:
    """Generate the installers and the reference pages."""
    files = generated(image, bundle_image, catalog_image)
    outdated = stale(root, files)
    if check and outdated:
        raise click.ClickException(f"run `python -m tools.generate` to update {', '.join(outdated)}")
    for name in outdated:
        path = root / name
        if name in files:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(files[name], encoding="utf-8")
        else:
            path.unlink()
        click.echo(f"{'wrote' if name in files else 'removed'} {name}")


if __name__ == "__main__":
    main()
