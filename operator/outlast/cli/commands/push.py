"""outlast push"""

from pathlib import Path

import click

from outlast.api.errors import AuthenticationFailed, OutlastError, Unreachable
from outlast.cli.exits import Exit, Failure
from outlast.cli.options import output_option
from outlast.cli.output import note, print_data, say


@click.command()
@click.argument("path", type=click.Path())
@click.argument("url", metavar="oci://HOST/REPOSITORY")
@click.option("--insecure", is_flag=True, help="Use plain HTTP.")
@click.option("--ca-file", type=click.Path(path_type=Path), metavar="FILE", help="Also trust this CA, in PEM.")
@output_option()
def command(path: str, url: str, insecure: bool, ca_file: Path | None, output: str | None) -> None:
    """Put a template in an OCI registry, tagged with its version.

    PATH is a template folder or an OperandTemplate file. Credentials are those of `docker login`. A release is never
    overwritten; a pre-release is. It prints the artifact's reference by digest, which is what `cosign sign` takes.
    """
    import asyncio

    from outlast.authoring.folder import load_template
    from outlast.registry.client import connect
    from outlast.registry.docker_login import user_credentials
    from outlast.registry.http import trusting
    from outlast.registry.push import Pushed, push
    from outlast.registry.repository import Repository
    from outlast.sandbox.pool import Sandbox

    repository = Repository.parse(url, insecure=insecure)
    spec = load_template(path)
    try:
        tls = trusting(ca_file.read_bytes()) if ca_file else None
    except ValueError:
        raise OutlastError(f"{ca_file} holds no PEM certificate") from None

    async def check_and_push() -> Pushed:
        # A release cannot be taken back, so what a cluster would refuse is refused here.
        async with Sandbox() as sandbox:
            await sandbox.check(spec)
        async with connect(repository, user_credentials(repository), tls, push=True) as client:
            return await push(client, spec)

    try:
        pushed = asyncio.run(check_and_push())
    except AuthenticationFailed as error:
        raise Failure(f"{error}; see `docker login`", Exit.FORBIDDEN) from None
    except Unreachable as error:
        raise Failure(str(error), Exit.UNREACHABLE) from None
    reference = f"{repository}@{pushed.digest}"
    if output:
        print_data(
            {"reference": reference, "tag": pushed.tag, "digest": pushed.digest, "changed": pushed.changed}, output
        )
    else:
        note(f"{repository}:{pushed.tag} {'pushed' if pushed.changed else 'unchanged'}")
        say(reference)
