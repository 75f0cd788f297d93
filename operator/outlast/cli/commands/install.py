"""outlast install"""

from typing import TYPE_CHECKING

import click

from outlast.cli.exits import Exit, Failure
from outlast.cli.options import Cluster, Duration, clustered
from outlast.cli.output import say
from outlast.installers.manager import DEFAULT_IMAGE

if TYPE_CHECKING:
    from outlast.kube.client import Api


@click.command()
@click.option("--crds-only", is_flag=True, help="Only the CRDs, for `outlast run` out of the cluster.")
@click.option("--image", metavar="IMAGE", default=DEFAULT_IMAGE, show_default=True, help="The operator's image.")
@click.option("--pull-secret", metavar="NAME", multiple=True, help="A pull secret in the operator's namespace.")
@click.option(
    "--private-catalog/--public-catalog",
    default=None,
    help="Whether to keep `outlast catalog` from users who have no role for it. Default: as it is now, or public.",
)
@click.option("-n", "--namespace", "place", metavar="NAME", help="Default: where it is now, or outlast-system.")
@click.option("--wait", is_flag=True, help="Wait until the operator and its releaser are running.")
@click.option("--timeout", type=Duration(), default="3m", show_default=True, help="How long to wait for any one thing.")
@clustered
def command(
    cluster: Cluster,
    crds_only: bool,
    image: str,
    pull_secret: tuple[str, ...],
    private_catalog: bool | None,
    place: str | None,
    wait: bool,
    timeout: float,
) -> None:
    """Put the operator on the cluster, or upgrade it. No operand restarts.

    It returns once the CRDs are served, so Operands can be applied at once.
    """
    from outlast.admin.install import Installer, TookTooLong

    async def install(api: "Api") -> None:
        installer = Installer(api, say, timeout)
        if crds_only:
            await installer.install_crds()
            return
        namespace = await installer.namespace(place)
        await installer.install(namespace, image, pull_secret, private_catalog)
        if wait:
            await installer.available(namespace)
        say(f"outlast is {'running' if wait else 'starting'} in {namespace}, from {image}", "green")

    if not image or image != "".join(image.split()):
        raise click.BadParameter("give an image's name, with its tag or digest", param_hint="--image")
    try:
        cluster.run(install)
    except TookTooLong as error:
        raise Failure(str(error), Exit.TIMEOUT) from error
