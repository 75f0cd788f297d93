"""Getting a user's credential, and renewing it. The cluster is never chosen again."""

import asyncio
import math
import time

from outlast.api.errors import OutlastError
from outlast.kube.access.target import Credential, Target
from outlast.kube.errors import NoCredentials

_BETWEEN_RENEWALS = 1


class Login:
    """One user at one cluster. Calls that need a new credential all wait for the same renewal."""

    def __init__(self, target: Target, credential: Credential | None = None) -> None:
        self.target = target
        self._credential = credential
        self._renewal: asyncio.Task[Credential] | None = None
        self._renewed = -math.inf

    async def credential(self, refused: Credential | None = None) -> Credential:
        """The credential to send now. Pass the one that the server has just answered with 401, if any."""
        held = self._credential
        if held is None:
            self._credential = await self.target.credential(renewing=False)
            return self._credential
        if self._renewal is None or self._renewal.done():
            retry = held is refused and time.monotonic() - self._renewed > _BETWEEN_RENEWALS
            if not retry and time.time() < held.expires:
                return held
            self._renewal = asyncio.create_task(self._renew())
            self._renewal.add_done_callback(lambda task: task.cancelled() or task.exception())  # all may have left
        return await asyncio.shield(self._renewal)  # one caller's deadline must not stop it for the others

    async def _renew(self) -> Credential:
        try:
            self._credential = await self.target.credential(renewing=True)
        except OutlastError as error:
            raise NoCredentials(str(error)) from None
        finally:
            self._renewed = time.monotonic()
        return self._credential
