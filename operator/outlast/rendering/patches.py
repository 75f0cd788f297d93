"""JSON Patches: a tenant's, held to the paths that the template opens, and a policy's."""

from collections.abc import Sequence
from typing import Any

import jsonpatch
import jsonpointer
import orjson

from outlast.api import labels, limits
from outlast.api.errors import RenderFailed
from outlast.api.objects import Obj, clone, dig, ref_of
from outlast.manifests.normalising import normalised
from outlast.manifests.shapes import Misshapen

_POD_FIELDS = (
    "affinity",
    "nodeSelector",
    "priorityClassName",
    "tolerations",
    "topologySpreadConstraints",
    "containers/*/resources",
    "initContainers/*/resources",
    "imagePullSecrets",
)
DEFAULT_PATCHABLE = tuple(
    f"{pod}/{field}" for pod in ("/spec/template/spec", "/spec/jobTemplate/spec/template/spec") for field in _POD_FIELDS
)


def apply_patches(objects: list[Obj], patches: list[Obj], patchable: Sequence[str] | None) -> None:
    """Apply a tenant's patches, which must keep to the patchable paths. It replaces the patched items of `objects`."""
    allowed = DEFAULT_PATCHABLE if patchable is None else patchable
    for number, patch in enumerate(patches):
        where, target = f"spec.patches[{number}]", patch["target"]
        steps = {f"{where}.patch[{index}]": operation for index, operation in enumerate(patch["patch"])}
        for step, operation in steps.items():
            _admit(step, operation, allowed)
        matched = [index for index, obj in enumerate(objects) if _is_target(target, obj)]
        if not matched:
            wanted = " ".join(filter(None, (target["kind"], target.get("name"))))
            raise RenderFailed(f"{where}.target: the template renders no {wanted}")
        for index in matched:
            objects[index] = _patched(objects[index], steps, where)


def apply_where_present(objects: list[Obj], patches: list[Obj]) -> None:
    """Apply a policy's patches, which may touch any path and need not find a target in every Operand."""
    for number, patch in enumerate(patches):
        where = f"spec.patches[{number}]"
        steps = {f"{where}.patch[{index}]": operation for index, operation in enumerate(patch["patch"])}
        for index, obj in enumerate(objects):
            if _is_target(patch["target"], obj):
                objects[index] = _patched(obj, steps, where)


def _is_target(target: Obj, obj: Obj) -> bool:
    ref = ref_of(obj)
    return all(target.get(field) in (None, getattr(ref, field)) for field in ("group", "kind", "name"))


def _admit(step: str, operation: Obj, allowed: Sequence[str]) -> None:
    """Refuse an operation on a path that the template does not let tenants patch.

    `from` and `test` count too: they would let a tenant read a field of a Secret.
    """
    for field in ("path", "from") if operation["op"] in ("move", "copy") else ("path",):
        pointer = operation.get(field)
        if pointer is None:
            raise RenderFailed(f"{step}.{field}: required for {operation['op']}")
        try:
            jsonpointer.JsonPointer(pointer)
        except jsonpointer.JsonPointerException:
            raise RenderFailed(f"{step}.{field}: {pointer} is not a JSON pointer, such as /spec/replicas") from None
        if not any(_within(pointer, prefix) for prefix in allowed):
            listed = ", ".join(allowed[: len(_POD_FIELDS)] if allowed is DEFAULT_PATCHABLE else allowed) or "none"
            raise RenderFailed(f"{step}.{field}: {pointer or 'the whole object'} is not patchable; these are: {listed}")


def _within(pointer: str, prefix: str) -> bool:
    steps, opened = pointer.split("/"), prefix.split("/")
    return len(steps) >= len(opened) and all(a in ("*", b) for a, b in zip(opened, steps, strict=False))


def _patched(obj: Obj, steps: dict[str, Obj], where: str) -> Obj:
    ref, fixed = ref_of(obj), _fixed(obj)
    for step, operation in steps.items():
        try:
            jsonpatch.apply_patch(obj, [_own_copy(operation)], in_place=True)
        # The library's messages quote the object, which may be a Secret.
        except jsonpatch.JsonPatchTestFailed:
            raise RenderFailed(f"{step}: the test of {operation['path']} fails on {ref}") from None
        except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError, LookupError):
            missing = "its parent" if operation["op"] == "add" else "it"
            problem = f"cannot {operation['op']} {operation['path']}: {missing} does not exist in {ref}"
            raise RenderFailed(f"{step}: {problem}") from None
        if operation["op"] == "copy" and len(orjson.dumps(obj)) > limits.COPIED_BYTES:  # each can double it
            raise RenderFailed(f"{step}: the copy makes {ref} larger than {limits.COPIED_BYTES // limits.MIB} MiB")
    if _fixed(obj) != fixed:
        raise RenderFailed(
            f"{where}: a patch may not change the apiVersion, kind, name or namespace of {ref}, "
            f"nor its labels and annotations under {labels.GROUP}/"
        )
    try:
        return normalised(obj)[0]
    except Misshapen as error:
        raise RenderFailed(f"{where}: leaves {ref} invalid: {error}") from None


def _own_copy(operation: Obj) -> Obj:
    """Copy an operation for one target.

    Otherwise two targets would share one value, and a later operation on the first would change the second.
    """
    return {"value": None, **clone(operation)}


def _fixed(obj: Obj) -> list[Any]:
    maps = (dig(obj, "metadata", field) for field in ("labels", "annotations"))
    own = [
        {k: v for k, v in m.items() if k.startswith(f"{labels.GROUP}/")} if isinstance(m, dict) else {} for m in maps
    ]
    return [
        obj.get("apiVersion"),
        obj.get("kind"),
        dig(obj, "metadata", "name"),
        dig(obj, "metadata", "namespace"),
        own,
    ]
