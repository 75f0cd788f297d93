"""All checks of what a template renders."""

from outlast.api.objects import Obj, digest, ref_of
from outlast.authoring.lint import builtin
from outlast.authoring.lint.annotations import check_annotations
from outlast.authoring.lint.fields import check_fields, defined_by
from outlast.authoring.lint.findings import Remark
from outlast.authoring.lint.references import check_hook, check_references
from outlast.authoring.lint.served import Served
from outlast.rendering.request import Rendering


class ObjectChecks:
    """Kinds are as the cluster describes them or, with none, as the `kubernetes` package does."""

    def __init__(self, served: Served | None) -> None:
        self._served = served
        self._remarks: dict[str, list[Remark]] = {}  # by the object's digest, since most renders differ in few objects

    async def remarks(self, rendering: Rendering) -> list[tuple[Remark, str]]:
        """Each with the file and line at which its object starts."""
        rendered, origins = rendering.objects, rendering.origins
        found = [(remark, origins[remark.ref.id]) for remark in check_references(rendered) if remark.ref]
        for obj in rendered:
            found += ((remark, origins[ref_of(obj).id]) for remark in await self._alone(obj, rendered))
        for hook in rendering.hooks:
            remarks = (*check_hook(hook, rendering), *await self._alone(hook.manifest, rendered))
            found += ((remark, hook.origin) for remark in remarks)
        return found

    async def _alone(self, obj: Obj, rendered: list[Obj]) -> list[Remark]:
        if (content := digest(obj)) not in self._remarks:
            name = obj["apiVersion"], obj["kind"]
            kind = defined_by(rendered, obj)
            kind = kind or (await self._served.describe(*name) if self._served else builtin.describe(*name))
            self._remarks[content] = [*check_annotations(obj), *check_fields(obj, kind, builtin.metadata())]
        return self._remarks[content]
