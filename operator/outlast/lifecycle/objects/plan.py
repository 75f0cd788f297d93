"""Planning an update so that it ends where a fresh install would, or finding the fields that cannot change.

An apply can end elsewhere in three ways. It is refused because of something that it does not remove, such as the
default of another choice. It leaves a default that was derived from the earlier manifest. Or the server keeps a value
that the manifest no longer has. Dry runs find all three, so nothing here knows the rules of any one kind.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from outlast.api import labels
from outlast.api.objects import JOB, Obj, annotation, group_kind
from outlast.decisions.fields import Finder
from outlast.decisions.updates import extras, places, twins
from outlast.decisions.updates.places import Place, value_at
from outlast.kube.errors import ApiError
from outlast.lifecycle.objects.refusals import Unchangeable, refused_fields, says_immutable
from outlast.lifecycle.objects.trials import Trials
from outlast.turns.bulk import over_object

T = TypeVar("T")

_MOST_TRIALS = 12  # of fields one at a time
_CLUSTER_IP = places.of_fields("spec", "clusterIP")


@dataclass(frozen=True)
class Plan:
    manifest: Obj  # what to apply
    managed_fields: list[Obj] | None  # what to set first, so that the apply removes more than outlast's own fields
    result: Obj  # as the server would store it


@dataclass(frozen=True)
class _Edits:
    """What an update does besides setting the rendered fields."""

    removed: frozenset[Place]
    pinned: dict[Place, Any] = field(default_factory=dict)

    def removing(self, more: Iterable[Place]) -> "_Edits":
        return replace(self, removed=self.removed.union(more))


class Update:
    """One manifest, to be applied to one live object."""

    def __init__(
        self,
        trials: Trials,
        manifest: Obj,
        ignored: list[str],
        *,
        absorbed: list[Obj] | None = None,
        earlier: Obj | None = None,
        unwanted: tuple[Place, ...] = (),
    ) -> None:
        """`absorbed` are managedFields in which outlast has taken other managers' fields. `earlier` is the manifest
        that the object has now, if that is known. `unwanted` places go, whoever owns them."""
        live = trials.live
        self._trials, self.manifest, self._ignored = trials, manifest, ignored
        self.live, self._absorbed = live, absorbed
        self._live = {**live, "metadata": {**live["metadata"], "managedFields": absorbed}} if absorbed else live
        self._is_new = annotation(live, labels.DIGEST) != annotation(manifest, labels.DIGEST)
        # The server generates a Job's selector and labels from its UID, and a changed Job is replaced in any case.
        self._extras = [] if group_kind(live) == JOB else extras.extras(manifest, self._live, ignored)
        # An edited key can be told only against the manifest that was applied.
        applied = self._extras if not self._is_new else extras.extras(earlier, self._live, ignored) if earlier else []
        going, finder = {*unwanted, *(extra.place for extra in applied if extra.edit)}, Finder()
        self._dropped = frozenset(
            extra.place
            for extra in self._extras
            if extra.ours or extra.place in going or extras.was_rendered(extra, earlier, finder)
        )
        self._only_ours = frozenset(extra.place for extra in self._extras if extra.ours and not extra.managers)

    @property
    def is_routine(self) -> bool:
        """Whether a plain apply, if the server accepts it, is sure to end where a fresh install would."""
        defaults = any(extra.unowned and not _in_metadata(extra.place) for extra in self._extras)
        return not (self._absorbed or self._dropped or (self._is_new and (defaults or self._stays_headless())))

    async def plan(self, *, exact: bool = True) -> Plan:
        """Raises Unchangeable or ApiError. Unless `exact`, it saves the calls that could not end in a refusal."""
        if self._is_new and self._stays_headless():
            raise (await self._trials.create(self.manifest)).invalid or Unchangeable(["spec.clusterIP"])
        edits = _Edits(self._dropped, {p: v for p, v in twins.lasting(self._live).items() if p in self._dropped})
        try:
            result = await self._try(edits)
        except ApiError as refusal:
            if not refused_fields(refusal):
                raise
            edits, result = await self._get_past(refusal, edits)
        if not self.is_routine and (exact or self._dropped):
            edits, result = await self._match_fresh(edits, result)
        manifest = places.with_values(self.manifest, edits.pinned)
        if not self._takes_over(edits):
            return Plan(manifest, None, result)
        going = (edits.removed | self._loose()) - self._only_ours
        return Plan(manifest, await self._walk(extras.taken, self._live, going), result)

    async def _walk(self, work: Callable[..., T], *arguments: Any) -> T:
        return await over_object(self.live, work, *arguments)

    def _stays_headless(self) -> bool:
        unignored = any(extra.place == _CLUSTER_IP for extra in self._extras)
        return unignored and twins.stays_headless(self.manifest, self._live)

    def _loose(self) -> frozenset[Place]:
        return frozenset(extra.place for extra in self._extras if extra.loose)

    def _takes_over(self, edits: _Edits) -> bool:
        return bool(self._absorbed or edits.removed - self._only_ours)

    async def _target(self, edits: _Edits) -> Obj:
        merged = await self._walk(extras.merged, self.manifest, self._live)
        target = await self._walk(places.without, merged, edits.removed, self.manifest)
        return places.with_values(target, edits.pinned)

    async def _try(self, edits: _Edits) -> Obj:
        if self._takes_over(edits):
            return await self._trials.become(await self._target(edits))
        return await self._trials.apply(places.with_values(self.manifest, edits.pinned))

    async def _accepted(self, edits: _Edits) -> Obj | None:
        try:
            return await self._try(edits)
        except ApiError as error:
            if error.transient:
                raise
            return None

    async def _created(self, manifest: Obj) -> Obj | None:
        return (await self._trials.create(manifest)).obj

    async def _get_past(self, refusal: ApiError, edits: _Edits) -> tuple[_Edits, Obj]:
        """Remove as little as makes the server accept the update. If nothing does, it refuses the change itself."""
        twin = await self._trials.create(self.manifest)
        fresh = twin.obj
        if twin.invalid and not set(refused_fields(twin.invalid)).isdisjoint(refused_fields(refusal)):
            raise twin.invalid
        loosened = edits.removing(self._loose())
        candidates = [extra for extra in self._extras if extra.place not in loosened.removed]
        circles = await self._walk(extras.suspects, candidates, refused_fields(refusal))
        for circle in [[], *circles] if self._loose() else circles:
            if result := await self._accepted(loosened.removing(circle)):
                return await self._sparing(loosened, circle, result)
        # Admission fills in some fields only on creation, such as a claim's class, which may well be the same one.
        if fresh and (values := _values(twins.comparable(fresh), self._dropped)):
            edits = replace(edits, pinned=values | edits.pinned)
            if result := await self._accepted(edits):
                return edits, result
        if fresh is None and not says_immutable(self.manifest, refusal):
            raise refusal
        if twin.invalid:  # nothing is deleted whose successor would be refused
            raise twin.invalid
        raise Unchangeable(await self._culprits(refusal, fresh or await self._target(edits)))

    async def _sparing(self, edits: _Edits, circle: list[Place], result: Obj) -> tuple[_Edits, Obj]:
        """Put back each of the removed places that the server does not object to."""
        gone = await self._walk(_unequal, result, self._live, circle)
        for place in gone[:_MOST_TRIALS] if len(gone) > 1 else ():
            fewer = [other for other in gone if other != place]
            if spared := await self._accepted(edits.removing(fewer)):
                gone, result = fewer, spared
        return edits.removing(gone), result

    async def _culprits(self, refusal: ApiError, wanted: Obj) -> list[str]:
        """The fields that cannot change. Of a StatefulSet or a claim, the server says only `spec`."""
        named, live = refused_fields(refusal), extras.authored(self._live)
        if "spec" not in named:
            return named
        target = (await self._target(_Edits(self._dropped, twins.lasting(self._live))))["spec"]
        spec, found = live["spec"], []
        changed = [name for name in sorted({*spec, *target}) if wanted["spec"].get(name) != spec.get(name)]
        for name in changed[:_MOST_TRIALS]:
            try:
                await self._trials.become({**live, "spec": {**spec, name: target.get(name)}})
            except ApiError as error:
                found += [f"spec.{name}"] if "spec" in refused_fields(error) else []
        return list(dict.fromkeys(each for name in named for each in ((found or named) if name == "spec" else [name])))

    async def _match_fresh(self, edits: _Edits, result: Obj) -> tuple[_Edits, Obj]:
        """Correct the fields that nobody renders, where this change makes them differ from a fresh install's."""
        unowned = [extra.place for extra in self._extras if extra.unowned]
        blank = await self._target(edits.removing(unowned))
        if (fresh := await self._created(blank)) is None:
            return edits, result
        defaults = [
            extra.place for extra in await self._walk(extras.extras, blank, fresh, self._ignored) if extra.unowned
        ]
        others = [extra.place for extra in self._extras if extra.managers and extra.place not in edits.removed]
        open_places = {*edits.removed, *unowned, *defaults} - edits.pinned.keys()
        own = await self._walk(places.apart_from, (place for place in open_places if not _in_metadata(place)), others)
        wrong = await self._walk(_differing, result, fresh, own)
        if stale := [place for place in wrong if place not in edits.removed]:
            # Only what the server derived from the earlier content is stale. The rest is admission's own business.
            before = await self._created(await self._walk(places.without, self._live, stale, {}))
            unexplained = set(await self._walk(_differing, self._live, before, stale) if before else stale)
            wrong = [place for place in wrong if place not in unexplained]
        if not wrong:
            return edits, result

        corrected = edits.removing(wrong)
        outcome = result if corrected == edits else await self._accepted(corrected)
        unmoved = await self._walk(_differing, outcome, fresh, wrong) if outcome else wrong
        if unmoved:
            # The server keeps the old value, so the new one is spelled out, unless each install would get another.
            again = await self._created(blank) or {}
            varying = set(await self._walk(_differing, again, fresh, wrong) if again else ())
            wrong = [place for place in wrong if place not in varying]
            kept = [place for place in unmoved if place not in varying]
            corrected = replace(edits.removing(wrong), pinned=edits.pinned | _values(twins.comparable(fresh), kept))
            outcome = await self._accepted(corrected)
        if unchangeable := self._dropped.intersection(await self._walk(_differing, outcome or result, fresh, wrong)):
            raise Unchangeable(sorted(".".join(places.names(place)) for place in unchangeable))
        return (corrected, outcome) if outcome else (edits, result)


def _in_metadata(place: Place) -> bool:
    return place[0] == "f:metadata"


def _differing(first: Obj, second: Obj, among: list[Place]) -> list[Place]:
    return _unequal(twins.comparable(first), twins.comparable(second), among)


def _unequal(one: Obj, other: Obj, among: list[Place]) -> list[Place]:
    finder = Finder()
    return [place for place in among if value_at(one, place, finder) != value_at(other, place, finder)]


def _values(fresh: Obj, wanted: Iterable[Place]) -> dict[Place, Any]:
    """Those of a twin's values that can be copied to the real object."""
    finder = Finder()
    found = {place: value_at(fresh, place, finder) for place in wanted if not _in_metadata(place)}
    return {place: value for place, value in found.items() if value not in (None, twins.ALLOCATED)}
