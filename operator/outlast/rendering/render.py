"""Values and a template to objects. Nothing here bounds time or memory: sandbox/ does."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from outlast.api import labels, limits
from outlast.api.errors import InvalidTemplate, InvalidValues, RenderFailed
from outlast.api.memo import cached_property
from outlast.api.objects import SECRET, GroupKind, Obj, Ref, dig, group_kind, ref_of
from outlast.manifests.normalising import normalised
from outlast.manifests.parser import parse_objects
from outlast.manifests.shapes import Misshapen
from outlast.manifests.tree import TextError
from outlast.rendering import bundle, generated, openshift, policies
from outlast.rendering.generator import Generator
from outlast.rendering.helm.hooks import HOOK, is_hook, is_only_a_test
from outlast.rendering.helm.runs import Helm
from outlast.rendering.jinja.environment import Program
from outlast.rendering.jinja.filling import build
from outlast.rendering.jinja.pieces import Fragment, Place, failure
from outlast.rendering.outputs import Outputs, guarded
from outlast.rendering.patches import apply_patches
from outlast.rendering.request import SourcedValue
from outlast.rendering.scopes import Scopes, trespass
from outlast.rendering.values import Parameters

if TYPE_CHECKING:
    from outlast.rendering.helm.offer import Offer

Placed = list[tuple[Place, Obj]]


@dataclass(frozen=True)
class Cluster:
    version: str
    apis: tuple[str, ...]
    scopes: dict[GroupKind, bool] | None
    kinds: tuple[list[Any], ...] = ()

    @classmethod
    def of(cls, data: Obj) -> Self:
        """From `Request.cluster()`."""
        scopes = None if data["scopes"] is None else {(group, kind): flag for group, kind, flag in data["scopes"]}
        return cls(data["version"], tuple(data["apis"]), scopes, tuple(data["kinds"]))


class Template:
    """A template's spec, as plain data, compiled once for any number of renders."""

    def __init__(self, spec: Obj) -> None:
        self.spec = spec

    @cached_property
    def files(self) -> list[bundle.File]:
        return bundle.unpack(self.spec)

    @cached_property
    def parameters(self) -> Parameters:
        parameters = Parameters(self.spec.get("parameters"))
        parameters.check()
        return parameters

    @cached_property
    def _compiled(self) -> list[Program | Placed]:
        return [compile_file(file) for file in self.files]

    @cached_property
    def _targets(self) -> list[Program | None]:
        names = (rule["target"].get("name") for rule in self.spec.get("conditionRules", ()))
        return [Program(f"conditionRules[{i}].target.name", name) if name else None for i, name in enumerate(names)]

    @cached_property
    def _outputs(self) -> Outputs:
        return Outputs(self.spec.get("outputs") or {})

    @cached_property
    def _offer(self) -> "Offer | None":
        if "chart" not in self.spec:
            return None
        from outlast.rendering.helm.offer import Offer  # a worker for Jinja alone does without

        return Offer(self.spec["chart"])

    def check(self) -> None:
        try:
            _ = self.parameters, self._compiled, self._targets, self._outputs, self._offer
        except RenderFailed as error:
            raise InvalidTemplate(str(error)) from None

    def render(self, inputs: Obj, cluster: Cluster, helm: Helm | None = None) -> Obj:
        """Render `Request.inputs()` into the plain data that `Rendering.of` takes. Only a chart needs `helm`."""
        sourced = [SourcedValue(*value) for value in inputs["sourced"]]
        secrets = [value.text for value in sourced if value.secret]
        generator = Generator(inputs["generated"], inputs["now"])
        values = _given(self.spec, inputs, cluster)
        warnings: list[str] = []

        def sensitive() -> list[str]:
            return generated.disguises([*secrets, *generator.used.values()])

        output = None
        try:
            if (offer := self._offer) and offer.is_open:
                values = offer.open_values(inputs["values"], sourced, secrets, _defaults(inputs))
            else:
                values = self.parameters.resolve(values, sourced, secrets, warnings, _defaults(inputs))
            variables = self._variables(inputs, values, cluster, generator)
            if offer:
                assert helm is not None
                output = offer.render(helm, inputs, variables, secrets)
                if inputs.get("skipsBrokenTests"):
                    output = output.without(lambda obj: self._is_broken_test(obj, inputs["namespace"], cluster))
            places, objects = self._objects(output.objects if output else [], variables)
            hooks = {index for index in range(len(output.objects)) if is_hook(objects[index])} if output else set()
            origins = self._place(places, objects, hooks, inputs["namespace"], cluster)
            apply_patches(objects, inputs["patches"], self.spec.get("patchable"))
            policies.shape(objects, inputs.get("policies", ()))
            if lost := [index for index in sorted(hooks) if not is_hook(objects[index])]:  # it would never be run
                raise failure(places[lost[0]], f"{ref_of(objects[lost[0]])}: a patch may not remove {HOOK} from a hook")
            targets = [name and str.__str__(Fragment.of(name.run(variables))) for name in self._targets]
            outputs, hidden = guarded(self._outputs.render(variables), sensitive())
        except (InvalidValues, RenderFailed, InvalidTemplate) as error:
            secrets += helm.secrets if helm else ()
            kind = RenderFailed if isinstance(error, InvalidTemplate) else type(error)
            on_one_line = [" ".join(text.split()) for text in sensitive()]  # as in a message from Helm
            raise kind(generated.redact(str(error), [*sensitive(), *on_one_line])) from None
        for obj in objects if generator.used else ():
            if group_kind(obj) == SECRET:
                generated.locate(obj, generator.used)
        for index in output.holders if output else ():  # so that it is kept with the data, like any generated Secret
            objects[index]["metadata"].setdefault("annotations", {}).setdefault(labels.GENERATED, "{}")
        return {
            "objects": [obj for index, obj in enumerate(objects) if index not in hooks],
            "hooks": [["{}:{}".format(*places[index]), objects[index]] for index in sorted(hooks)],
            "memory": output.memory if output else {},
            "generated": generator.used,
            "targets": targets,
            "origins": origins,
            "sensitive": hidden,
            "outputs": outputs,
            "warnings": warnings,
        }

    def chart_values(self, inputs: Obj, cluster: Cluster) -> Obj:
        """The values that a render gives to Helm. Raises InvalidValues or RenderFailed."""
        assert self._offer is not None
        sourced = [SourcedValue(*value) for value in inputs["sourced"]]
        if self._offer.is_open:
            return self._offer.open_values(inputs["values"], sourced, [], _defaults(inputs))
        given = _given(self.spec, inputs, cluster)
        values, generator = (
            self.parameters.resolve(given, sourced, [], [], _defaults(inputs)),
            Generator(inputs["generated"], inputs["now"]),
        )
        return self._offer.wrapped_values(self._variables(inputs, values, cluster, generator))

    def _variables(self, inputs: Obj, values: Obj, cluster: Cluster, generator: Generator) -> dict[str, Any]:
        return {
            "operand": {"name": inputs["name"], "namespace": inputs["namespace"]},
            "template": {"package": self.spec["package"], "version": self.spec["version"]},
            "values": values,
            "cluster": {"version": cluster.version, "apis": cluster.apis},
            "secret": generator.secret,
            "certificate": generator.certificate,
        }

    def _is_broken_test(self, manifest: Obj, home: str, cluster: Cluster) -> bool:
        """Whether this is a chart's `test` hook that is malformed, or lies where the template may not render."""
        if not is_only_a_test(manifest):
            return False
        try:
            obj = normalised(manifest)[0]
        except Misshapen:
            return True
        Scopes(cluster.scopes, ()).place(obj, home)
        return trespass(obj, home, self.spec) is not None

    def _objects(self, of_chart: Placed, variables: dict[str, Any]) -> tuple[list[Place], list[Obj]]:
        places, objects, total = [], [], 0
        for file in (of_chart, *self._compiled):
            for place, manifest in build(file.run(variables)) if isinstance(file, Program) else file:
                obj, size = _checked(place, manifest)
                places.append(place)
                objects.append(obj)
                if len(objects) > limits.OBJECTS:
                    raise failure(place, f"more than {limits.OBJECTS} objects")
                if (total := total + size) > limits.RENDERED_BYTES:
                    raise failure(place, f"the objects take more than {limits.RENDERED_BYTES // limits.MIB} MiB")
        return places, objects

    def _place(
        self, places: list[Place], objects: list[Obj], hooks: set[int], home: str, cluster: Cluster
    ) -> dict[str, str]:
        scopes = Scopes(cluster.scopes, objects)
        origins: dict[Ref, str] = {}
        for index, (place, obj) in enumerate(zip(places, objects, strict=True)):
            scopes.place(obj, home)
            ref = ref_of(obj)
            if problem := trespass(obj, home, self.spec):
                raise failure(place, f"{ref}: {problem}")
            if index in hooks:  # it may share its name with an object, or with a hook for another event
                continue
            if ref in origins:
                raise failure(place, f"{ref} is rendered twice; first at {origins[ref]}")
            origins[ref] = f"{place[0]}:{place[1]}"
        return {ref.id: origin for ref, origin in origins.items()}


def _given(template: Obj, inputs: Obj, cluster: Cluster) -> Obj:
    """The Operand's values, over those of the platform that no policy replaces."""
    platform, replaced = openshift.platform_values(template, cluster.apis), _defaults(inputs)
    return {**{name: value for name, value in platform.items() if name not in replaced}, **inputs["values"]}


def _defaults(inputs: Obj) -> Obj:
    return policies.default_values(inputs.get("policies", ()))


def compile_file(file: bundle.File) -> Program | Placed:
    if file.jinja:
        return Program(file.name, file.text)
    try:
        return [((file.name, line), root) for line, root in parse_objects(file.text)]
    except TextError as error:
        raise failure((file.name, error.line), error.problem) from None


def _checked(place: Place, manifest: Obj) -> tuple[Obj, int]:
    kind = manifest.get("kind")
    try:
        if kind == "List":  # the parser has flattened those that the author wrote
            raise Misshapen("an expression cannot make an object a List")
        return normalised(manifest)
    except Misshapen as error:
        subject = " ".join(part for part in (kind, dig(manifest, "metadata", "name")) if isinstance(part, str))
        raise failure(place, f"{subject}: {error}" if subject else str(error)) from None
