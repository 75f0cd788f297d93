"""outlast run"""

import click

from outlast.cli.options import Cluster, clustered


def _address(_: click.Context, __: click.Parameter, value: str | None) -> tuple[str, int] | None:
    if value is None:
        return None
    host, colon, port = value.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise click.BadParameter(f"{value!r} is not HOST:PORT, such as 127.0.0.1:8080 or :8080")
    return host.strip("[]"), int(port)


@click.command()
@click.option(
    "--metrics-address",
    metavar="HOST:PORT",
    callback=_address,
    help="Serve /metrics, /healthz and /readyz here. Default: listen nowhere.",
)
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="info",
    show_default=True,
    help="How much to log.",
)
@clustered
def command(cluster: Cluster, metrics_address: tuple[str, int] | None, log_level: str) -> None:
    """Run the operator until it is stopped.

    Any number may run against one cluster. One leads, and the others stand by.
    """
    import asyncio
    import gc

    gc.disable()  # imports make no garbage worth collecting; `operate` turns the collector on again

    from outlast.runtime import logs
    from outlast.runtime.process import operate

    logs.configure(log_level)
    asyncio.run(operate(cluster.login, metrics_address))
