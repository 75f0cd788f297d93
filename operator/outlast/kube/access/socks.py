"""Connecting through a SOCKS5 proxy, such as `ssh -D`."""

from typing import Any

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError, ProxyType
from yarl import URL


class _Connector(ProxyConnector):  # type: ignore[misc]
    async def connect(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().connect(*arguments, **options)
        except (ProxyConnectionError, ProxyError, ProxyTimeoutError, OSError, EOFError) as error:
            raise aiohttp.ClientConnectionError(f"through the proxy: {error}") from error


def connector(proxy: URL, **options: Any) -> aiohttp.TCPConnector:
    return _Connector(
        host=proxy.host,
        port=proxy.explicit_port or 1080,
        proxy_type=ProxyType.SOCKS5,
        username=proxy.user,
        password=proxy.password,
        rdns=True,
        **options,
    )
