"""The API server's own account of what ServiceAccounts asked of it."""

import json
from dataclasses import dataclass
from pathlib import Path

POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "userGroups": ["system:serviceaccounts:kube-system"]},
        {
            "level": "Metadata",
            "verbs": ["watch"],
            "userGroups": ["system:serviceaccounts"],
            "omitStages": ["ResponseComplete"],
        },
        {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
    ],
}


@dataclass(frozen=True)
class Request:
    user: str
    verb: str
    resource: str
    subresource: str
    namespace: str
    name: str
    code: int
    uri: str
    time: str
    credential: str = ""  # tells apart the tokens of one ServiceAccount

    @property
    def is_write(self) -> bool:
        return self.verb in ("create", "update", "patch", "delete", "deletecollection")

    @property
    def dry_run(self) -> bool:
        return "dryRun=" in self.uri

    def __repr__(self) -> str:
        return f"<{self.verb} {self.uri} {self.code}>"


class AuditLog:
    def __init__(self, path: Path) -> None:
        self.path = path

    def position(self) -> int:
        """The offset just after the last complete line. Pass it to `requests` to get only what is logged later."""
        if not self.path.exists():
            return 0
        with open(self.path, "rb") as log:
            start = log.seek(max(0, self.path.stat().st_size - 65536))
            return start + log.read().rfind(b"\n") + 1

    def requests(self, since: int = 0) -> list[Request]:
        """The requests logged from the offset `since` on.

        It raises if auditing is off, so that an empty list always means that nothing was asked.
        """
        with open(self.path, "rb") as log:
            log.seek(since)
            return [_request(line) for line in log if line.endswith(b"\n")]


def _request(line: bytes) -> Request:
    event = json.loads(line)
    target = event.get("objectRef", {})
    return Request(
        user=event["user"]["username"],
        verb=event["verb"],
        resource=target.get("resource", ""),
        subresource=target.get("subresource", ""),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        code=event.get("responseStatus", {}).get("code", 0),
        uri=event["requestURI"],
        time=event["requestReceivedTimestamp"],
        credential="".join(event["user"].get("extra", {}).get("authentication.kubernetes.io/credential-id", ())),
    )
