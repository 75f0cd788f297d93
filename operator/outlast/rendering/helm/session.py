"""The runs of Helm that one render of a chart takes."""

from dataclasses import replace

from outlast.api import limits
from outlast.api.errors import RenderFailed
from outlast.api.memo import cached_property
from outlast.api.objects import Obj
from outlast.rendering.helm import pinning, tenants
from outlast.rendering.helm.chart import Chart, traits_of
from outlast.rendering.helm.keeping import Renders
from outlast.rendering.helm.output import Manifest, Reader, kinds_defined
from outlast.rendering.helm.runs import Helm, HelmFailed, Kind, Run, Sight


class Session:
    """Runs Helm as often as one render needs. Its methods raise HelmFailed or RenderFailed."""

    def __init__(self, chart: Chart, helm: Helm, values: Obj, upgrade: bool) -> None:
        self._chart, self._helm, self._values, self._upgrade = chart, helm, values, upgrade
        self._reader = Reader(chart)
        self._traits = chart.traits.union(*(traits_of(text) for _, text in tenants.strings(values)))
        self._defined: frozenset[Kind] = frozenset()  # by crds/, which Helm installs before it renders

    @property
    def is_random(self) -> bool:
        return not self._traits.isdisjoint(pinning.RANDOM)

    @cached_property
    def real(self) -> list[Manifest]:
        run = Run(self._chart.archive, self._values, self._upgrade, self._sight)
        try:
            manifests = self._render(run)
        except HelmFailed:  # it may need the kinds of crds/; which of those files apply, only a render can tell
            self._defined = (
                self._new_kinds(self._reader.all_crds()) if self._sight is not Sight.NOTHING else frozenset()
            )
            if not self._defined:
                raise
            manifests = self._render(run)
        if self._sight is not Sight.NOTHING and self._defined != (defined := self._new_kinds(manifests)):
            self._defined = defined
            if "APIVersions" in self._traits:
                return self._render(run)
        return manifests

    @cached_property
    def pinned(self) -> list[Manifest] | None:
        """The render with markers in place of random values.

        None for a chart that needs no pinning, or that computes with a random value and fails on a marker.
        """
        _ = self.real
        return self._attempt(self._pinned_run(self._values)) if self.is_random else None

    def renders(self) -> Renders:
        """All that it takes to tell what is random."""
        if self.pinned is None:
            again = self._render(Run(self._chart.archive, self._values, self._upgrade, self._sight))
            return Renders(self.real, again, again, exact=False)
        fresh = self.pinned
        if self._helm.saw_own or (self._upgrade and self._traits & {"IsUpgrade", "IsInstall"}):
            sight = Sight.OTHERS if self._sight is Sight.ALL else self._sight
            fresh = self._attempt(replace(self._pinned_run(self._values), upgrade=False, sight=sight)) or fresh
        return Renders(self.real, self.pinned, fresh)

    def steady(self) -> list[Manifest]:
        """A render with nothing random in it, as far as that can be had."""
        return self.real if self.pinned is None else self.pinned

    def with_values(self, values: Obj, *, pinned: bool) -> list[Manifest]:
        """A render to compare with, in which the chart's schema has no say."""
        run = self._pinned_run(values)
        return self._render(run if pinned else replace(run, archive=self._chart.archive, values=values))

    @cached_property
    def _sight(self) -> Sight:
        if not self._helm.has_cluster:
            return Sight.NOTHING
        # With no view, Helm adds every API version that it was built with to those that it is told of.
        return (
            Sight.ALL if "lookup" in self._traits else Sight.KINDS if "APIVersions" in self._traits else Sight.NOTHING
        )

    def _pinned_run(self, values: Obj) -> Run:
        archive = self._chart.pinned_archive if self.is_random else self._chart.archive
        return Run(archive, pinning.pinned_values(values), self._upgrade, self._sight, check_schema=False)

    def _new_kinds(self, manifests: list[Manifest]) -> frozenset[Kind]:
        defined = kinds_defined([each for each in manifests if self._chart.is_crd_file(each.source)])
        return frozenset(kind for kind in defined if not self._helm.serves(kind))

    def _attempt(self, run: Run) -> list[Manifest] | None:
        """None if the chart fails in this run. A cluster that does not answer is no reason to do without it."""
        try:
            return self._render(run)
        except HelmFailed:
            return None
        except RenderFailed as error:
            if error.retry:
                raise
            return None

    def _render(self, run: Run) -> list[Manifest]:
        if run.archive is self._chart.archive and any(name.startswith("gen") for name in self._traits):
            run = replace(run, seconds=limits.HELM_KEY_SECONDS)
        return self._reader.manifests(self._helm.template(replace(run, kinds=self._defined)))
