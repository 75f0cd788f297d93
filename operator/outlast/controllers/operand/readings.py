"""Reading outputs from an Operand's live objects."""

from outlast.api.objects import Key, Obj, Ref, digest, ref_of
from outlast.api.record import Published, Revision
from outlast.decisions.outputs import targets
from outlast.sandbox.pool import Sandbox


class Readings:
    """CEL runs only when an expression or its target has changed."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._last: dict[Key, tuple[str, dict[str, Published]]] = {}

    def forget(self, key: Key) -> None:
        self._last.pop(key, None)

    async def of(self, key: Key, revision: Revision, live: dict[Ref, Obj]) -> dict[str, Published]:
        if not (found := targets(revision, live)):
            return {}
        read = {name: Published(problem=_ambiguity(objects)) for name, objects in found.items() if len(objects) != 1}
        work = {name: (revision.outputs[name].cel or "", found[name][0]) for name in found if name not in read}
        signature = digest([(name, cel, obj["metadata"].get("resourceVersion")) for name, (cel, obj) in work.items()])
        if work and self._last.get(key, ("",))[0] != signature:
            answers = await self._sandbox.read(key.namespace, list(work.values()))
            results = (Published(text=text, problem=problem) for text, problem in answers)
            self._last[key] = signature, dict(zip(work, results, strict=True))
        return read | (self._last[key][1] if work else {})


def _ambiguity(objects: list[Obj]) -> str:
    if not objects:
        return "no object matches its target"
    return f"its target matches both {ref_of(objects[0])} and {ref_of(objects[1])}, so the template must name one"
