"""outlast release. The releaser runs this for months, so it imports nothing heavy."""

import asyncio
import logging
import signal

import click

from outlast.cli.options import Cluster, clustered
from outlast.cli.output import count, say
from outlast.kube.client import Api
from outlast.releaser import departure
from outlast.releaser.release import Released


@click.command()
@click.option("--when-uninstalled", is_flag=True, help="First wait until no operator Deployment is left.")
@click.option("--operator-namespace", metavar="NAME", default="", help="Where to look for one. Default: everywhere.")
@clustered
def command(cluster: Cluster, when_uninstalled: bool, operator_namespace: str) -> None:
    """Drop outlast's finalizers once the operator is gone, so that nothing hangs when it is deleted.

    Each Operand's Ready becomes Unknown, and no operand loses or restarts anything. The catalog and its admission
    policies are deleted. In a cluster the releaser does this by itself; run it by hand after `outlast run`. It refuses
    while an operator is running.
    """

    async def now(api: Api) -> Released:
        released = await departure.release_now(api)
        if not await departure.is_installed(api, operator_namespace):
            await departure.remove_releaser(api)
        return released

    async def later(api: Api) -> Released | None:
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
        waiting = asyncio.create_task(departure.release_when_uninstalled(api, operator_namespace))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, waiting.cancel)
        await asyncio.wait([waiting])
        return None if waiting.cancelled() else waiting.result()

    if released := cluster.run(later) if when_uninstalled else cluster.run(now):
        say(f"released {count(released.operands, 'Operand')} and {count(released.workloads, 'workload')}")
