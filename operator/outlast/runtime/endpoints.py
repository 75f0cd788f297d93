"""/metrics, /healthz and /readyz."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from outlast.api.errors import OutlastError
from outlast.controllers.metrics import Metrics


def loopback_url() -> str:
    """Find a free address for kopf's liveness server, which cannot share a port with other routes."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}/healthz"


async def _why_dead(liveness: str) -> str | None:
    try:
        async with aiohttp.request("GET", liveness, timeout=aiohttp.ClientTimeout(total=30)) as answer:
            probes: dict[str, str] = await answer.json()
    except (aiohttp.ClientError, TimeoutError):
        return "kopf does not answer"
    return "; ".join(result for result in probes.values() if result != "ok") or None


def _verdict(problem: str | None) -> web.Response:
    return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)


@asynccontextmanager
async def serving(
    host: str, port: int, metrics: Metrics, liveness: str, why_unready: Callable[[], str | None]
) -> AsyncIterator[None]:
    """Serve the three routes. /healthz gives the answer of kopf's probes, which are at the URL `liveness`."""

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def alive(_: web.Request) -> web.Response:
        return _verdict(await _why_dead(liveness))

    async def ready(_: web.Request) -> web.Response:
        return _verdict(why_unready())

    application = web.Application()
    application.add_routes([web.get("/metrics", scrape), web.get("/healthz", alive), web.get("/readyz", ready)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            raise OutlastError(f"cannot listen on {host}:{port}: {error.strerror}") from error
        yield
    finally:
        await runner.cleanup()
