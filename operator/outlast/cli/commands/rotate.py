"""`outlast rotate`"""

import json
from contextlib import suppress

import click

from outlast.admin.census import take_census, unless
from outlast.api import labels
from outlast.api.errors import OutlastError
from outlast.api.objects import Key, Obj, annotation, condition_of, dig
from outlast.api.spelling import did_you_mean
from outlast.cli import output as out
from outlast.cli.changes import conclude, request_pass, tell, token
from outlast.cli.options import Cluster, namespaced, output_option, wait_options
from outlast.cli.targets import complete_operands, fetch, parse_target
from outlast.kube.client import Api
from outlast.kube.resources import SECRETS
from outlast.rendering import generated


@click.command()
@click.argument("name", shell_complete=complete_operands)
@click.argument("key")
@wait_options
@output_option()
@namespaced
def command(cluster: Cluster, name: str, key: str, wait: float | None, output: str | None) -> None:
    """Replace a generated secret or certificate. The pods that use it restart.

    KEY is the name that the template gives to secret() or certificate(). Only the Secret changes: a database that has
    stored the old password must be told of the new one.

    \b
    outlast rotate hello password --wait
    """

    async def rotate(api: Api) -> None:
        target = parse_target(name, cluster.namespace_in(api))
        operand = await fetch(api, target)
        # After a lost record, rotating is how one accepts a new value for a name that nothing holds any more.
        if dig(condition_of(operand, "Rendered"), "reason") != "RecordLost":
            known = await _generated_names(api, Key(target.namespace, target.name))
            if known is not None and key not in known:
                hint = did_you_mean(key, known) or f"; it has {', '.join(known) or 'none'}"
                raise OutlastError(f'{target} has no generated value "{key}"{hint}')
        asked = json.dumps(_asked(operand) | {key: token()})
        written = await request_pass(api, target, {labels.ROTATE: asked})
        tell(f"{target.short} rotation of {key} requested", output)
        if operand["spec"].get("suspend"):
            out.warn(f"{target} is suspended, so the value changes only when it is resumed")
        await conclude(api, [(target, written)], wait, output)

    cluster.run(rotate)


def _asked(operand: Obj) -> dict[str, str]:
    with suppress(ValueError):
        if isinstance(asked := json.loads(annotation(operand, labels.ROTATE) or "{}"), dict):
            return asked
    return {}


async def _generated_names(api: Api, key: Key) -> list[str] | None:
    """The names that can be rotated, from the record or, for a tenant, the Secrets. None if neither may be read."""
    for subject in (await take_census(api, *key)).subjects:
        if subject.record and subject.record.current:
            return generated.names(subject.record.current.generated)
    secrets = await unless(403, api.list(SECRETS, key.namespace, labels=labels.owner_selector(*key)))
    if secrets is None:
        return None
    return generated.names({id: value for secret in secrets for id, value in generated.read_back(secret).items()})
