"""Jinja's sandbox, compiling templates that yield pieces instead of text, so that no result can be read as YAML."""

import traceback
from difflib import get_close_matches
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.sandbox import SandboxedEnvironment

from outlast.api.errors import InvalidValues, StepError
from outlast.manifests import tree
from outlast.rendering.jinja import filters
from outlast.rendering.jinja.pieces import Fragment, Piece, Place, UnusableValue, failure, flatten

_FILES = "every file of a template is rendered, and sees the macros and variables of the files before it"
_REFUSED: dict[type[nodes.Node], str] = {
    nodes.Include: f"include is not supported: {_FILES}",
    nodes.Import: f"import is not supported: {_FILES}",
    nodes.FromImport: f"import is not supported: {_FILES}",
    nodes.Extends: f"extends is not supported: {_FILES}",
    nodes.Block: "block is not supported: use a macro",
    nodes.EvalContextModifier: "autoescape is not supported: a value needs no escaping",
}


class _Generator(CodeGenerator):
    """All output passes through start_write and end_write, that of filter and call blocks too."""

    def start_write(self, frame: Frame, node: nodes.Node | None = None) -> None:
        assert node is not None
        super().start_write(frame, node)
        self.write(f"({(self.name, node.lineno)!r}, {isinstance(node, nodes.TemplateData)}, ")

    def end_write(self, frame: Frame) -> None:
        self.write(")")
        super().end_write(frame)

    def visit_Output(self, node: nodes.Output, frame: Frame) -> None:
        for child in node.nodes:
            self.start_write(frame, child)
            self.visit(child, frame)
            self.end_write(frame)

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        self.write("environment.method(" if node.ctx == "call" else "environment.getattr(")
        self.visit(node.node, frame)
        self.write(f", {node.attr!r})")

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        if isinstance(node.node, nodes.Getattr):
            node.node.ctx = "call"
        super().visit_Call(node, frame, forward_caller=forward_caller)


class _Environment(SandboxedEnvironment):
    """`values.items` is always the value of that name, and `values.items()` always the method."""

    code_generator_class = _Generator
    concat = Fragment.of  # type: ignore[assignment]

    def method(self, obj: Any, name: str) -> Any:
        return super().getattr(obj, name)

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute) if type(obj) is dict else super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if type(obj) is not dict:
            return super().getitem(obj, argument)
        return obj[argument] if argument in obj else _MissingKey(obj=obj, name=argument)


class _MissingKey(jinja2.StrictUndefined):
    __slots__ = ()

    @property
    def _undefined_message(self) -> str:
        near = get_close_matches(str(self._undefined_name), list(map(str, self._undefined_obj)), n=1)
        advice = f"did you mean {near[0]!r}?" if near else "give it a default, or test it with `is defined`"
        return f"{self._undefined_name!r} is undefined; {advice}"


def _environment() -> _Environment:
    environment = _Environment(
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        optimized=False,
        extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
    )
    environment.filters.update(filters.FILTERS)
    environment.globals["fail"] = filters.fail
    environment.tests["atleast"] = filters.atleast
    del environment.filters["random"], environment.globals["lipsum"]  # the same input must give the same objects
    return environment


_ENVIRONMENT = _environment()
GLOBALS = frozenset(_ENVIRONMENT.globals)


def syntax_tree(name: str, text: str) -> nodes.Template:
    for reserved in (tree.OPEN, tree.CLOSE):
        if reserved in text:
            line = text.count("\n", 0, text.index(reserved)) + 1
            raise failure((name, line), f"the character U+{ord(reserved):X} is reserved")
    try:
        parsed = _ENVIRONMENT.parse(text, name)
    except jinja2.TemplateSyntaxError as error:
        raise failure((name, error.lineno), f"invalid Jinja: {error.message}") from None
    except RecursionError:
        raise failure((name, 1), "invalid Jinja: nested too deeply") from None
    for kind, problem in _REFUSED.items():
        if (node := parsed.find(kind)) is not None:
            raise failure((name, node.lineno), problem)
    return parsed


class Program:
    """One compiled Jinja file."""

    def __init__(self, name: str, text: str) -> None:
        self._name = name
        try:
            code = _ENVIRONMENT.compile(syntax_tree(name, text), name)
        except jinja2.TemplateSyntaxError as error:
            raise failure((name, error.lineno), f"invalid Jinja: {error.message}") from None
        except (RecursionError, SyntaxError) as error:  # Python's own limits on nesting, or a `break` in no loop
            raise failure((name, 1), f"invalid Jinja: {error.args[0]}") from None
        self._template = jinja2.Template.from_code(_ENVIRONMENT, code, _ENVIRONMENT.globals)

    def run(self, variables: dict[str, Any]) -> list[Piece]:
        """Run the file. Its macros and top-level variables are added to `variables`, for the files after it."""
        context = self._template.new_context(variables)
        output: Any = self._template.root_render_func(context)
        try:
            pieces = list(flatten(output))
        except (StepError, MemoryError):
            raise
        except filters.Refusal as error:
            raise InvalidValues(str(failure(place_of(error) or (self._name, 1), str(error)))) from None
        except Exception as error:  # an expression can raise anything that Python can
            raise failure(place_of(error) or (self._name, 1), _explained(error)) from None
        variables.update(context.get_exported())
        return pieces


def _explained(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "a macro or loop calls itself too deeply"
    if isinstance(error, jinja2.TemplateError | UnusableValue | ValueError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def place_of(error: BaseException) -> Place | None:
    """The innermost template line that was running when an error was raised."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if (template := frame.f_globals.get("__jinja_template__")) is not None:
            return template.name, template.get_corresponding_lineno(line or 1)
    return None
