"""Reading outputs from an Operand's live objects."""

from outlast.api.objects import Key, Obj, Ref, digest, ref_of
from outlast.api.record import Published, Revision
from outlast.controllers.caches import for_notes
from outlast.controllers.operand.results import Results
from outlast.decisions.outputs import targets
from outlast.sandbox.pool import Sandbox


class Readings:
    """CEL runs only when an expression or its target has changed."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._last = Results[dict[str, Published]](for_notes())

    def forget(self, key: Key) -> None:
        self._last.forget(key)

    async def of(self, key: Key, revision: Revision, live: dict[Ref, Obj]) -> dict[str, Published]:
        if not (found := targets(revision, live)):
            return {}
        read = {name: Published(problem=_ambiguity(objects)) for name, objects in found.items() if len(objects) != 1}
        work = {name: (revision.outputs[name].cel or "", found[name][0]) for name in found if name not in read}
        signature = digest([(name, cel, obj["metadata"].get("resourceVersion")) for name, (cel, obj) in work.items()])
        if not work:
            return read
        if last := self._last.get(key, signature):
            return read | last
        answers = await self._sandbox.read(key.namespace, list(work.values()))
        results = dict(zip(work, (Published(text=text, problem=problem) for text, problem in answers), strict=True))
        self._last.keep(key, signature, results, _size(results))
        return read | results


def _size(results: dict[str, Published]) -> int:
    return sum(len(each.text or "") + len(each.problem) for each in results.values())


def _ambiguity(objects: list[Obj]) -> str:
    if not objects:
        return "no object matches its target"
    return f"its target matches both {ref_of(objects[0])} and {ref_of(objects[1])}, so the template must name one"
