"""The OperandTemplates of one TemplateSource, during one pass. Nothing here deletes one."""

from collections.abc import Iterable

from outlast.api import labels
from outlast.api.errors import InvalidTemplate, VersionConflict
from outlast.api.objects import Obj, annotation, dig, digest, is_terminating, label
from outlast.api.source import SourceSpec, key_fingerprint
from outlast.api.template import TemplateSpec, template_name
from outlast.decisions.versions import version_key
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import SOURCES, TEMPLATES
from outlast.records import charts


def has_chart(template: Obj) -> bool:
    return bool(template["spec"].get("chart"))


class Publications:
    def __init__(self, api: Api, source: str, spec: SourceSpec, templates: Iterable[Obj]) -> None:
        self._api = api
        self._source = source
        self._spec = spec
        self._keys = sorted({key_fingerprint(pem) for pem in spec.verify.public_keys}) if spec.verify else []
        self._key_set = digest(self._keys)
        frozen = spec.chart.model_dump(exclude_none=True, exclude={"name", "rollout"}) if spec.chart else {}
        self._wrapper = digest(frozen) if frozen else None
        self.own: dict[str, Obj] = {}
        self._others: dict[str, Obj] = {}
        for template in templates:
            held = self.own if label(template, labels.SOURCE) == source else self._others
            held[template["spec"]["version"]] = template

    def offered(self) -> list[str]:
        """The versions that Operands may choose, highest first."""
        return [version for version in self.trusted() if not self.own[version]["spec"].get("withdrawn")]

    def trusted(self) -> list[str]:
        """The same, with those that someone has withdrawn. That is no failure of the source's."""
        usable = [
            version
            for version, template in self.own.items()
            if not is_terminating(template)
            and (not self._keys or annotation(template, labels.VERIFIED_BY) in self._keys)
        ]
        return sorted(usable, key=lambda version: (version_key(version), version), reverse=True)

    def wrapped_otherwise(self) -> list[str]:
        """The offered versions that were published before spec.chart last changed. A release cannot follow it."""
        return [version for version in self.offered() if annotation(self.own[version], labels.WRAPPER) != self._wrapper]

    def digest_of(self, version: str) -> str | None:
        return annotation(self.own[version], labels.DIGEST) if version in self.own else None

    def is_verified(self, version: str) -> bool:
        """Against exactly today's keys. It is kept on the template, so an outage or a restart loses no due check."""
        template = self.own[version]
        return (
            annotation(template, labels.VERIFIED_WITH) == self._key_set
            and annotation(template, labels.VERIFIED_BY) in self._keys
        )

    async def restrict(self) -> None:
        """Bring who may use each template in line with the spec, as far as that needs no registry."""
        allowed, rollout = self._spec.allowed_namespaces, dig(self._spec.wire(), "chart", "rollout")
        for version, template in list(self.own.items()):
            if template["spec"].get("allowedNamespaces") != allowed:
                await self._patch(version, {"spec": {"allowedNamespaces": allowed}})
            if rollout and template["spec"].get("rollout") != rollout:
                await self._patch(version, {"spec": {"rollout": rollout}})
            if not self._keys:
                await self.mark(version, None)

    async def mark(self, version: str, signer: str | None) -> None:
        """Note which key signed it, or that none did. Both outlive the source."""
        marks = self._marks(signer)
        if any(annotation(self.own[version], key) != value for key, value in marks.items()):
            await self._patch(version, {"metadata": {"annotations": marks}})

    async def note_digest(self, version: str, origin: str) -> None:
        await self._patch(version, {"metadata": {"annotations": {labels.DIGEST: origin}}})

    async def whole(self, version: str) -> TemplateSpec:
        name = self.own[version]["metadata"]["name"]
        if (live := await self._api.get(TEMPLATES, "", name)) is None:
            raise ApiError(409, f"OperandTemplate {name} has just been deleted")
        return await self._whole(live)

    async def _whole(self, live: Obj) -> TemplateSpec:
        try:
            return await charts.whole(self._api, live)
        except charts.PartMissing:
            name = live["metadata"]["name"]
            raise VersionConflict(f"OperandTemplate {name} has lost a part of its chart; delete it") from None

    async def rival(self, version: str) -> tuple[str, TemplateSpec] | None:
        """The name and spec of this version's template, if someone else published one."""
        cached = self._others.get(version)
        live = cached and await self._api.get(TEMPLATES, "", cached["metadata"]["name"])
        if not live:
            self._others.pop(version, None)
            return None
        name, owner = live["metadata"]["name"], label(live, labels.SOURCE)
        if owner and owner != self._source and await self._api.get(SOURCES, "", owner):
            raise VersionConflict(f"TemplateSource {owner} has published it already, as OperandTemplate {name}")
        self._others[version] = live
        return name, await self._whole(live)

    async def publish(self, spec: TemplateSpec, origin: str, signer: str | None) -> None:
        """Create the template, or take over the one of this version, which the caller has compared."""
        fields = spec.model_copy(update={"allowed_namespaces": self._spec.allowed_namespaces}).wire()
        metadata = {
            "labels": {labels.SOURCE: self._source},
            "annotations": {labels.DIGEST: origin, labels.WRAPPER: self._wrapper} | self._marks(signer),
        }
        try:
            if spec.version in self.own:
                await charts.publish(self._api, {"spec": fields}, lambda held: self._replace(held["spec"], metadata))
            elif spec.version in self._others:
                self.own[spec.version] = self._others.pop(spec.version)
                editable = {field: fields.get(field) for field in ("allowedNamespaces", "rollout")}
                await self._patch(spec.version, {"metadata": metadata, "spec": editable})
            else:
                await charts.publish(self._api, {"spec": fields}, lambda held: self._create(held["spec"], metadata))
        except ApiError as error:
            if error.code not in (400, 413, 422):
                raise
            raise InvalidTemplate(f"the API server refused it: {error}") from None

    async def _create(self, spec: Obj, metadata: Obj) -> Obj:
        package, version = spec["package"], spec["version"]
        usual = template_name(package, version)
        # 1.0.0+a, 1.0.0-a and 1.0.0-A are three versions with one usual name.
        for name in (usual, f"{usual}-{digest(version)[:8]}"):
            template = {"apiVersion": labels.API_VERSION, "kind": TEMPLATES.kind, "spec": spec}
            try:
                created = await self._api.create(
                    TEMPLATES, template | {"metadata": _present(metadata) | {"name": name}}
                )
            except ApiError as error:
                holder = await self._api.get(TEMPLATES, "", name) if error.conflict else None
                if holder is None:
                    raise
                if (holder["spec"]["package"], holder["spec"]["version"]) != (package, version):
                    continue
                if label(holder, labels.SOURCE) != self._source:
                    raise  # the cache is behind; the next pass will compare the two
                created = holder
            return self._note(created)
        raise VersionConflict(f"the name {usual} is taken by another OperandTemplate")

    async def _replace(self, spec: Obj, metadata: Obj) -> Obj:
        old = self.own[spec["version"]]["metadata"]
        annotations = _present({"annotations": (old.get("annotations") or {}) | metadata["annotations"]})["annotations"]
        live = await self._api.get(TEMPLATES, "", old["name"])
        withdrawal = {"withdrawn": True} if dig(live, "spec", "withdrawn") else {}  # it is not the source's to undo
        patch: list[Obj] = [
            {"op": "test", "path": "/metadata/uid", "value": old["uid"]},
            {"op": "add", "path": "/metadata/annotations", "value": annotations},
            {"op": "add", "path": "/spec", "value": spec | withdrawal},
        ]
        return self._note(await self._api.patch(TEMPLATES, "", old["name"], patch))

    async def _patch(self, version: str, patch: Obj) -> None:
        old = self.own[version]["metadata"]
        # The UID is a precondition: a mark must not land on another template of the same name.
        guarded = patch | {"metadata": patch.get("metadata", {}) | {"uid": old["uid"]}}
        self._note(await self._api.patch(TEMPLATES, "", old["name"], guarded))

    def _marks(self, signer: str | None) -> dict[str, str | None]:
        return {labels.VERIFIED_BY: signer, labels.VERIFIED_WITH: self._key_set if self._keys else None}

    def _note(self, template: Obj) -> Obj:
        kept = ("version", "allowedNamespaces", "rollout", "withdrawn")
        spec = {field: template["spec"].get(field) for field in kept}
        self.own[spec["version"]] = {"metadata": template["metadata"], "spec": spec | {"chart": has_chart(template)}}
        return template


def _present(metadata: Obj) -> Obj:
    return metadata | {"annotations": {k: v for k, v in metadata["annotations"].items() if v is not None}}
