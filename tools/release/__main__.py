"""`make dist` and `make publish`."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import click

from outlast import IMAGE_REPOSITORY, __version__
from testkit.clusters.workspace import REPOSITORY
from testkit.image.builders import Builder, Docker, Offline, ProgramFailed, run
from tools.release import folder
from tools.release.build import build
from tools.release.names import Refused, Release
from tools.release.publish import publish

_BUILDERS: dict[str, type[Builder]] = {"docker": Docker, "offline": Offline}
_FOLDER = click.option(
    "--folder", "place", type=click.Path(file_okay=False, path_type=Path), default="dist", help="Default: dist."
)


@click.group()
def main() -> None:
    """Build a release, and publish it."""


@main.command("build")
@click.option("--repository", default=IMAGE_REPOSITORY, show_default=True, help="The image's name, without a tag.")
@click.option("--tag", help="The Git tag that is being released. It must be v and the version.")
@click.option("--builder", type=click.Choice(list(_BUILDERS)), help="Default: the first that can run.")
@_FOLDER
def build_command(repository: str, tag: str | None, builder: str | None, place: Path) -> None:
    """Build the wheel, the images, the chart and the manifests under one version."""
    with _reported():
        release = Release(__version__, repository)
        release.check_tags([tag] if tag else _version_tags())
        chosen = _choose(builder)
        build(release, chosen, place, click.echo)
    click.echo((place / folder.CHECKSUMS).read_text(), nl=False)
    for stand_in in chosen.stand_ins:
        click.echo(f"Stand-in: {stand_in}.", err=True)


@main.command("publish")
@click.option("--allow-stand-ins", is_flag=True, help="Publish images from the offline builder, as for a rehearsal.")
@_FOLDER
@click.argument("cosign_options", nargs=-1)
def publish_command(allow_stand_ins: bool, place: Path, cosign_options: tuple[str, ...]) -> None:
    """Push the images and the chart, and sign them and the checksums. Options after -- go to cosign."""
    with _reported():
        release, stand_ins = folder.read(place)
        if stand_ins and not allow_stand_ins:
            raise Refused(f"this release was built with stand-ins ({'; '.join(stand_ins)}): build it with Docker")
        publish(release, place, cosign_options, click.echo)


def _version_tags() -> list[str]:
    """The version tags of the commit that is checked out."""
    if not (REPOSITORY / ".git").exists() or not shutil.which("git"):
        return []
    return run(["git", "-C", REPOSITORY, "tag", "--points-at", "HEAD", "--list", "v[0-9]*"]).split()


def _choose(named: str | None) -> Builder:
    obstacles = []
    for name in [named] if named else _BUILDERS:
        if (obstacle := _BUILDERS[name].obstacle()) is None:
            return _BUILDERS[name]()
        obstacles.append(f"the builder {name} {obstacle}")
    raise Refused(f"no image can be built: {'; '.join(obstacles)}")


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (Refused, ProgramFailed) as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
