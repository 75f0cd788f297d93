"""All checks of what a template renders."""

from outlast.api.objects import Obj, digest
from outlast.authoring.lint import builtin
from outlast.authoring.lint.annotations import check_annotations
from outlast.authoring.lint.fields import check_fields, defined_by
from outlast.authoring.lint.findings import Remark
from outlast.authoring.lint.references import check_references
from outlast.authoring.lint.served import Served


class ObjectChecks:
    """Kinds are as the cluster describes them or, with none, as the `kubernetes` package does."""

    def __init__(self, served: Served | None) -> None:
        self._served = served
        self._remarks: dict[str, list[Remark]] = {}  # by the object's digest, since most renders differ in few objects

    async def remarks(self, rendered: list[Obj]) -> list[Remark]:
        found = list(check_references(rendered))
        for obj in rendered:
            if (content := digest(obj)) not in self._remarks:
                name = obj["apiVersion"], obj["kind"]
                kind = defined_by(rendered, obj)
                kind = kind or (await self._served.describe(*name) if self._served else builtin.describe(*name))
                self._remarks[content] = [*check_annotations(obj), *check_fields(obj, kind, builtin.metadata())]
            found += self._remarks[content]
        return found
