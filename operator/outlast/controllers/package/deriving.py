"""Reading a package's templates for its OperandPackage, and compiling their parameters. The sandbox does the work."""

from dataclasses import dataclass, field

from outlast.api import limits
from outlast.api.conditions import printable
from outlast.api.errors import InvalidTemplate
from outlast.api.objects import Obj, dig, digest
from outlast.api.package import Interface, PackageSpec, PackageStatus
from outlast.controllers.catalog import Catalog
from outlast.decisions.packages.admission import Checks
from outlast.decisions.packages.listing import NO_ROOM, Listing
from outlast.records.charts import PartMissing
from outlast.sandbox.pool import Sandbox

INCOMPLETE = "a part of its chart is missing"
_MOST_SCHEMAS = 50  # each nests the policy's message one deeper
_NAMED = 5


async def describe(package: str, catalog: Catalog, sandbox: Sandbox, before: PackageSpec | None) -> PackageSpec:
    """Only the templates that `before` does not describe are fetched."""
    known = {each.digest: before.interface_of(each) for each in before.versions} if before else {}
    releases = [(each, catalog.template(package, each.name)) for each in catalog.package(package).releases]
    listing = Listing()
    for release, summary in releases:
        found = NO_ROOM if listing.is_full else known.get(summary["digest"])
        listing.add(release, summary["digest"], found or await _interface(summary, catalog, sandbox))
    return listing.spec()


async def _interface(summary: Obj, catalog: Catalog, sandbox: Sandbox) -> Interface | str:
    try:
        spec = (await catalog.fetch(summary))["spec"]
        fields = {name: spec.get(name) for name in ("description", "parameters")}
        if dig(spec, "chart", "open"):
            fields |= await sandbox.chart_interface(spec["chart"]["archive"])
    except PartMissing:
        return INCOMPLETE
    except InvalidTemplate as error:
        return printable(str(error))
    outputs = [{**output, "name": name} for name, output in sorted(spec.get("outputs", {}).items())]
    return Interface.stored({**fields, "outputs": outputs or None})


@dataclass
class Compiled:
    checks: list[Checks] = field(default_factory=list)
    gaps: dict[str, list[str]] = field(default_factory=dict)  # the versions to which each sentence applies

    def status(self) -> PackageStatus:
        said = "; ".join(f"{_some(versions)}: {gap}" for gap, versions in self.gaps.items())
        checked = "Partly" if self.gaps else "Fully"
        return PackageStatus.stored({"checked": checked if self.checks else "No", "message": printable(said) or None})


async def compile_all(spec: PackageSpec, sandbox: Sandbox) -> Compiled:
    """Compile each different schema once, from the highest version down, while the policy has room."""
    compiled, room = Compiled(), limits.ADMISSION_CHARS
    outcomes: dict[str, tuple[Checks | None, str]] = {}
    for each in spec.versions:
        interface = spec.interface_of(each)
        of_chart = interface is not None and interface.chart_values is not None
        if interface is None or (of_chart and interface.parameters is None):
            checks, gap = None, f"not checked, since {each.omitted or 'the chart has no values.schema.json'}"
        elif (key := digest([interface.parameters, of_chart])) in outcomes:
            checks, gap = outcomes[key]
        else:
            checks, gap = None, "not checked, since the admission policy has room only for higher versions"
            if room > 0 and len(compiled.checks) < _MOST_SCHEMAS:
                checks, gap = await _compile(interface, f"schema{len(compiled.checks)}", sandbox)
            if checks:
                compiled.checks.append(checks)
                room -= sum(len(expression) for _, expression in checks.variables)
            outcomes[key] = checks, gap
        if checks:
            checks.versions.append(each.version)
        if gap:
            compiled.gaps.setdefault(gap, []).append(each.version)
    return compiled


async def _compile(interface: Interface, name: str, sandbox: Sandbox) -> tuple[Checks | None, str]:
    try:
        made = await sandbox.admission_checks(interface.parameters, interface.chart_values is not None, name)
    except InvalidTemplate as error:
        return None, f"not checked: {error}"
    gap = f"checked as far as CEL's limits allow, which leaves out {_some(made['leftOut'])}" if made["leftOut"] else ""
    return Checks([], [(name, expression) for name, expression in made["variables"]]), gap


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")
