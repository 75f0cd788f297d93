"""What `outlast plan` costs beyond the dry runs that it cannot do without."""

import asyncio
import json
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks import fleet
from benchmarks.bare import Call, Key
from benchmarks.results import Options, Result, ratio
from benchmarks.rig import Rig, fresh


def dry_run(rig: Rig, key: Key) -> Call:
    """A dry run of the next version's Deployment, which is the one object that the version changes."""
    deployment = next(obj for obj in fleet.objects(key) if obj["kind"] == "Deployment")
    fleet.container(deployment)["env"][0]["value"] = "1.1.0"
    call = rig.admin.applying(deployment)
    return call._replace(path=f"{call.path.replace('=bench', '=outlast')}&dryRun=All")


async def measure(options: Options) -> AsyncIterator[Result]:
    size = options.size(500)
    keys = fleet.keys(size)
    async with fresh() as rig:
        (await rig.install(keys, version="1.x")).stop()
        calls = [dry_run(rig, key) for key in keys]
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder) / "app.json").write_text(json.dumps(fleet.template(version="1.1.0")))
            started = time.perf_counter()
            finished = await asyncio.to_thread(rig.cluster.outlast, "plan", file, "-o", "json")
            took = time.perf_counter() - started
        (group,) = json.loads(finished.stdout)["groups"]
        assert (group["count"], group["podsRestarted"], len(group["changes"])) == (size, 2 * size, 1), group
        yield ratio(f"planning {size} / their bare dry runs, 16 at once", took, await rig.admin.flood(calls), 1.5)
        yield ratio("the same / their bare dry runs, one after another", took, await rig.admin.timed(*calls), None)
