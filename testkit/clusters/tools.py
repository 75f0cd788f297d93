"""The programs that tests run: fetched from conda-forge on first use, or required of the system."""

import asyncio
import fcntl
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

KUBERNETES = "1.34.3"

PACKAGES = {
    f"kubernetes-client=={KUBERNETES}": ["kubectl"],
    f"kubernetes-server=={KUBERNETES}": ["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
    f"kubernetes-node=={KUBERNETES}": ["kubelet", "kube-proxy"],
    "etcd==3.4.16": ["etcd"],
    "kubernetes-helm==4.2.0": ["helm"],
    "kustomize==5.8.1": ["kustomize"],
    "crane==0.21.6": ["crane"],
    "cosign==3.0.4": ["cosign"],
    "oras==1.2.3": ["oras"],
    "buildah==1.43.0": ["buildah"],
    "netavark==1.17.2": ["netavark"],
    "lua==5.5.0": ["lua"],
    "kubernetes-kind==0.31.0": ["kind"],
    "actionlint==1.7.12": ["actionlint"],
    "shellcheck==0.11.0": ["shellcheck"],
}


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "outlast"


def tool(name: str) -> Path:
    """The path of a pinned program. Safe to call from several processes at once."""
    spec = next((spec for spec, programs in PACKAGES.items() if name in programs), None)
    if spec is None:
        raise LookupError(f"no package is pinned for {name}: add it to PACKAGES in {__file__}")
    prefix = cache_directory() / "tools" / spec.replace("==", "-")
    complete = prefix / ".complete"
    if not complete.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{prefix}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Fetching {spec} from conda-forge", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                # On a thread of its own, because the caller may be inside an event loop.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, _install(spec, prefix)).result()
                complete.touch()
    return prefix / "bin" / name


async def _install(spec: str, prefix: Path) -> None:
    import rattler  # slow to import, and needed only once

    cache = cache_directory() / "conda"
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


def system_program(name: str, debian_package: str) -> Path:
    """The path of a program that the system must provide."""
    path = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    if path is None:
        unavailable(f"needs {name} (Debian package {debian_package})")
    return Path(str(path))


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() in ("true", "1")


def unavailable(reason: str) -> None:
    """Skip the calling test, except in CI, where everything must run."""
    if in_ci():
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
