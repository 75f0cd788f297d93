"""outlast push"""

from dataclasses import replace

import click

from outlast.api.errors import AuthenticationFailed, Unreachable
from outlast.cli.exits import Exit, Failure
from outlast.cli.options import output_option
from outlast.cli.output import note, print_data, say
from outlast.cli.templates import Lookup, lookup_options, read_template


@click.command()
@click.argument("path", type=click.Path())
@click.argument("url", metavar="oci://HOST/REPOSITORY")
@click.option("--insecure", is_flag=True, help="Use plain HTTP.")
@lookup_options(besides=("--insecure",))
@output_option()
def command(path: str, url: str, insecure: bool, lookup: Lookup, output: str | None) -> None:
    """Put a template in an OCI registry, tagged with its version.

    PATH is a template or a Helm chart, as for `publish`. Credentials are those of `docker login`. A release is never
    overwritten; a pre-release is. It prints the artifact's reference by digest, which is what `cosign sign` takes.
    """
    import asyncio

    from outlast.registry.client import connect
    from outlast.registry.docker_login import user_credentials
    from outlast.registry.http import trusting_file
    from outlast.registry.push import Pushed, push
    from outlast.registry.repository import Repository
    from outlast.sandbox.pool import Sandbox

    repository = Repository.parse(url, insecure=insecure)
    same_registry = path.startswith(f"oci://{repository.host}/")
    spec = read_template(path, replace(lookup, plain_http=True) if insecure and same_registry else lookup)
    tls = trusting_file(lookup.ca_file)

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
