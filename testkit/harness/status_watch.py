"""A process that checks each status that passes through the cluster, and prints a line for each that is wrong."""

import json
import os
import sys
import threading
from pathlib import Path

from testkit.clusters.client import FIELD_MANAGER, Client, Object
from testkit.harness.invariants import violations

PLURALS = ("operands", "operandtemplates", "templatesources", "operandpolicies")
MARK = "Status invariant broken"


def watch(client: Client, plural: str) -> None:
    last: dict[str, Object] = {}
    for change, subject in client.follow(f"/apis/outlast.dev/v1alpha1/{plural}"):
        metadata = subject["metadata"]
        previous = last.pop(metadata["uid"], None)
        if change == "DELETED" or _forged(subject):
            continue
        last[metadata["uid"]] = subject
        if previous and previous.get("status") == subject.get("status"):
            continue
        if found := violations(subject, None if change == "LISTED" else previous):
            name = f"{subject['kind']} {metadata.get('namespace', '')}/{metadata['name']}"
            status = json.dumps({key: value for key, value in subject["status"].items() if key != "objects"})
            os.write(1, f"{MARK} by {name}: {'; '.join(found)}: {status}\n".encode())


def _forged(subject: Object) -> bool:
    """Whether a test, acting as a tenant, wrote some of this status."""
    entries = [entry for entry in subject["metadata"].get("managedFields", []) if entry.get("subresource") == "status"]
    return any(entry["manager"].startswith((FIELD_MANAGER, "kubectl")) for entry in entries)


if __name__ == "__main__":
    for each in PLURALS:
        threading.Thread(target=watch, args=(Client(Path(sys.argv[1])), each)).start()
