"""How a call to the API fails."""

from outlast.api.errors import OutlastError
from outlast.api.objects import Obj


class ApiError(OutlastError):
    """A refusal by the API server or, with code 0, a failure to get its answer: the call may still have happened."""

    def __init__(self, code: int, message: str, status: Obj | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.details: Obj = (status or {}).get("details") or {}
        self.causes: list[Obj] = self.details.get("causes") or []

    @property
    def absent(self) -> bool:
        """The server says that this one object does not exist. A bare 404 says only that a path is not served."""
        return self.code == 404 and bool(self.details.get("name"))

    @property
    def unserved(self) -> bool:
        return self.code == 404 and not self.absent

    @property
    def conflict(self) -> bool:
        return self.code == 409

    @property
    def transient(self) -> bool:
        """The same call may well succeed later."""
        # The server answers 500 to a manifest that does not fit its kind's schema.
        malformed = "failed to create typed patch object" in str(self)
        return self.code in (0, 401, 408, 409, 410, 429) or (self.code >= 500 and not malformed)


class NoCredentials(ApiError):
    """No credential could be had, so nothing was sent."""

    def __init__(self, message: str) -> None:
        super().__init__(401, message)


class UnknownKind(ApiError):
    def __init__(self, api_version: str, kind: str) -> None:
        super().__init__(404, f"the cluster does not serve {kind} in {api_version}; install its CRD first")
