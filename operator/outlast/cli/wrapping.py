"""Starting a wrapper around a chart: finding the chart, and rendering it once to see which privileges it needs."""

import os
from dataclasses import replace
from pathlib import Path

from yarl import URL

from outlast.api.errors import OutlastError
from outlast.api.objects import Key, Obj
from outlast.api.operand import OperandSpec
from outlast.authoring.charts.local import read_chart
from outlast.authoring.charts.offering import ChartRef
from outlast.authoring.charts.packing import PackedChart
from outlast.authoring.charts.starter import start_wrapper
from outlast.authoring.folder import open_template
from outlast.authoring.importing import Imported
from outlast.cli.offline import Draft
from outlast.cli.templates import Lookup, download_chart, remote
from outlast.sandbox.pool import Sandbox


async def wrap(reference: str, lookup: Lookup, folder: Path, operand: Key) -> tuple[PackedChart, Imported]:
    """The chart, and the files of its wrapper in `folder`. The package is the example Operand's name."""
    if ref := remote(reference, lookup):
        chart = await download_chart(ref, lookup)
        place = _pinned(ref, chart)
    else:
        chart, place = read_chart(Path(reference)), _relative(Path(reference), folder)
    draft, objects, warnings = Draft(operand, OperandSpec(package=operand.name), {}), [], []
    async with Sandbox() as sandbox:
        try:
            rendering, _ = await draft.render(sandbox, open_template(chart, operand.name))
            objects = [*rendering.objects, *(hook.manifest for hook in rendering.hooks)]
        except OutlastError as error:
            warnings = [f"the chart does not render with its defaults, so `lint` must tell what it needs: {error}"]
    imported = start_wrapper(chart, place, objects, operand.namespace)
    return chart, replace(imported, warnings=warnings)


def _pinned(ref: ChartRef, chart: PackedChart) -> Obj:
    """The wrapper's `chart` field for a download: with the exact version that was found, and with no password."""
    url = str(ref.url)
    if not url.startswith("oci://") and (URL(url).user or URL(url).password):
        url = str(URL(url).with_user(None))
    named = {"name": ref.name} if ref.name else {}
    return {"url": url, **named, "version": chart.version, **({"insecure": True} if ref.insecure else {})}


def _relative(chart: Path, folder: Path) -> Obj:
    if folder.resolve().is_relative_to(chart.resolve()):
        raise OutlastError(f"{folder} is inside the chart; put the wrapper beside it")
    return {"path": Path(os.path.relpath(chart.resolve(), folder.resolve())).as_posix()}
