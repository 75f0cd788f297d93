"""A template on disk: a folder of `template.yaml`, Jinja files and plain ones, or an OperandTemplate in a file."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from outlast.api import labels
from outlast.api.base import explain
from outlast.api.errors import InvalidTemplate, OutlastError
from outlast.api.objects import Obj
from outlast.api.template import TemplateSpec, template_name
from outlast.authoring.reading import display_name, read_bytes, read_documents
from outlast.manifests.files import decode, parse_documents
from outlast.rendering import bundle

SPEC_FILE = "template.yaml"
EXAMPLES = "examples"  # a folder of Operands, which are no part of the template
_SUFFIXES = (".yaml", ".yml", ".json", ".j2")


def is_template_file(name: str) -> bool:
    hidden = name.startswith((".", f"{EXAMPLES}/")) or "/." in name
    return name.endswith(_SUFFIXES) and name.isprintable() and not hidden


def read_folder(path: str | Path) -> dict[str, bytes]:
    """The files that count, by their path within the folder."""
    found = {file.relative_to(path).as_posix(): file for file in Path(path).rglob("*") if not file.is_dir()}
    return {name: read_bytes(file) for name, file in sorted(found.items()) if is_template_file(name)}


def load_template(path: str | Path) -> TemplateSpec:
    path = Path(path)
    if path.is_dir():
        if not (path / SPEC_FILE).exists():
            raise InvalidTemplate(f"{path} holds no {SPEC_FILE}; `outlast init` starts a template")
        return template_from_files(read_folder(path))
    name = display_name(path)
    found = [obj for obj in read_documents(path) if obj.get("kind") == "OperandTemplate"]
    if len(found) != 1:
        advice = f"; name its folder, {path.parent}" if path.name == SPEC_FILE else ""
        raise InvalidTemplate(f"{name} must hold one OperandTemplate, and holds {len(found)}{advice}")
    spec = _validated(found[0].get("spec"), name, "spec")
    if (spec.manifests is None) == (spec.manifests_gzip is None):
        raise InvalidTemplate(f"{name}: give either spec.manifests or spec.manifestsGzip")
    return spec


def template_from_files(files: Mapping[str, bytes]) -> TemplateSpec:
    if SPEC_FILE not in files:
        raise InvalidTemplate(f"there is no {SPEC_FILE}")
    try:
        texts = {name: decode(files[name], name) for name in sorted(files) if is_template_file(name)}
        documents = parse_documents(texts.pop(SPEC_FILE), SPEC_FILE)
    except OutlastError as error:
        raise InvalidTemplate(str(error)) from None
    if len(documents) != 1:
        raise InvalidTemplate(f"{SPEC_FILE} must hold one document, and holds {len(documents)}")
    if documents[0].keys() & {"manifests", "manifestsGzip"}:
        raise InvalidTemplate(f"{SPEC_FILE}: manifests belong in files of their own, *.yaml.j2 or *.yaml")
    if not texts:
        raise InvalidTemplate(f"there are no manifests beside {SPEC_FILE}; add *.yaml.j2 or *.yaml files")
    manifests = bundle.pack(bundle.File(name, text, name.endswith(".j2")) for name, text in texts.items())
    return _validated(documents[0] | manifests, SPEC_FILE, "")


def _validated(spec: object, name: str, prefix: str) -> TemplateSpec:
    try:
        return TemplateSpec.model_validate(spec, by_name=False)
    except ValidationError as error:
        raise InvalidTemplate(f"{name}: {explain(error, prefix)}") from None


def template_object(spec: TemplateSpec) -> Obj:
    return {
        "apiVersion": labels.API_VERSION,
        "kind": "OperandTemplate",
        "metadata": {"name": template_name(spec.package, spec.version)},
        "spec": spec.wire(),
    }


def shipped_folder() -> Path:
    package = Path(__file__).parents[1]
    return package / "_templates" if (package / "_templates").is_dir() else package.parents[1] / "templates"


def locate_template(path: str) -> Path:
    """A path as it is, or else the folder of the shipped template of that name."""
    if path == "-" or Path(path).exists():
        return Path(path)
    shipped = {spec.parent.name: spec.parent for spec in sorted(shipped_folder().glob(f"*/{SPEC_FILE}"))}
    if path not in shipped:
        raise OutlastError(f"{path} is no file, folder or shipped template; those are {', '.join(shipped)}")
    return shipped[path]


def shipped_templates() -> list[TemplateSpec]:
    return [load_template(spec.parent) for spec in sorted(shipped_folder().glob(f"*/{SPEC_FILE}"))]
