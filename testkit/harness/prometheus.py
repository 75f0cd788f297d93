"""The chart's alerts and dashboard as Helm renders them, and a real Prometheus on loopback."""

import json
import subprocess
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Self

import urllib3
import yaml

from testkit.clusters.client import Object
from testkit.clusters.tools import system_program, tool
from testkit.clusters.workspace import REPOSITORY, Workspace, free_port
from testkit.harness.installation import NAMESPACE

_EVERY = "500ms"


@cache
def _chart() -> list[Object]:
    enabled = "serviceMonitor.enabled=true,alerts.enabled=true,dashboard.enabled=true,crds.install=false"
    command = [str(tool("helm")), "template", "outlast", "config/helm", "-n", NAMESPACE, "--set", enabled]
    text = subprocess.check_output([*command, "--kube-version", "1.30.0"], cwd=REPOSITORY)
    return list(filter(None, yaml.safe_load_all(text)))


def shipped(kind: str) -> Object:
    (found,) = (each for each in _chart() if each["kind"] == kind)
    return found


def shipped_alerts() -> dict[str, Object]:
    return {rule["alert"]: rule for group in shipped("PrometheusRule")["spec"]["groups"] for rule in group["rules"]}


def dashboard_targets(rate_interval: str) -> list[Object]:
    """The dashboard's queries, with the variable that Grafana would fill in."""
    panels = json.loads(shipped("ConfigMap")["data"]["outlast.json"].replace("$__rate_interval", rate_interval))
    return [target for panel in panels["panels"] for target in panel["targets"]]


def target_labels(pod: str) -> dict[str, str]:
    """A stand-in for the Prometheus Operator: the labels that it gives to a ServiceMonitor's targets."""
    service = shipped("Service")["metadata"]["name"]
    port = shipped("ServiceMonitor")["spec"]["endpoints"][0]["port"]
    own = {"job": service, "service": service, "endpoint": port, "container": "operator"}
    return {**own, "namespace": NAMESPACE, "pod": pod}


def write_rules(path: Path, rules: list[Object]) -> Path:
    path.write_text(yaml.safe_dump({"groups": [{"name": "outlast", "rules": rules}]}))
    return path


class Prometheus:
    """Use it as a context manager. It scrapes and evaluates twice a second."""

    def __init__(self, workspace: Workspace, rules: list[Object]) -> None:
        self._daemon = workspace.daemon("prometheus")
        self._directory = workspace.directory
        self._rules = rules
        self._address = f"127.0.0.1:{free_port()}"

    def __enter__(self) -> Self:
        self.started = time.time()
        self.scrape({})
        targets = {"files": [str(self._directory / "targets.json")]}
        config = {
            "global": {"scrape_interval": _EVERY, "evaluation_interval": _EVERY},
            "rule_files": [str(write_rules(self._directory / "rules.yaml", self._rules))],
            "scrape_configs": [{"job_name": "outlast", "file_sd_configs": [targets]}],
        }
        (self._directory / "config.yaml").write_text(yaml.safe_dump(config))
        options = {
            "config.file": self._directory / "config.yaml",
            "storage.tsdb.path": self._directory / "data",
            "web.listen-address": self._address,
            "scrape.discovery-reload-interval": "100ms",
        }
        program = system_program("prometheus", "prometheus")
        self._daemon.start([program, *(f"--{name}={value}" for name, value in options.items())])
        self._daemon.wait_until(self._is_ready)
        return self

    def __exit__(self, *_: object) -> None:
        self._daemon.kill()

    def scrape(self, ports: Mapping[str, int]) -> None:
        """Scrape these ports of the loopback address, and no others, each as the pod of that name."""
        targets = [{"targets": [f"127.0.0.1:{port}"], "labels": target_labels(pod)} for pod, port in ports.items()]
        (draft := self._directory / "targets.draft").write_text(json.dumps(targets))
        draft.replace(self._directory / "targets.json")

    def query(self, expression: str) -> list[Object]:
        return list(self._get("query", query=expression)["result"])

    def history(self, expression: str) -> list[Object]:
        """The series that an expression has had since the start."""
        span = {"start": str(self.started), "end": str(time.time()), "step": _EVERY}
        return list(self._get("query_range", query=expression, **span)["result"])

    def alerts(self) -> list[Object]:
        """Those that are pending or firing."""
        return list(self._get("alerts")["alerts"])

    def _get(self, path: str, **fields: str) -> Any:
        answer = urllib3.request("GET", f"http://{self._address}/api/v1/{path}", fields=fields, timeout=30).json()
        assert answer["status"] == "success", (fields, answer)
        return answer["data"]

    def _is_ready(self) -> bool:
        try:
            return urllib3.request("GET", f"http://{self._address}/-/ready", retries=False, timeout=10).status == 200
        except urllib3.exceptions.HTTPError:
            return False
