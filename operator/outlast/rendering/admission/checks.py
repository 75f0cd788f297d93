"""CEL that lists what is certainly wrong with an Operand's values. What it cannot judge passes.

It reads three variables of the policy around it:

- `values`, the Operand's;
- `replaced`, the paths of its `valuesFrom`;
- `supplied`, those and the paths that OperandPolicies give values for. "." stands for any.

The messages never quote a value, since the API server may log them.
"""

from outlast.api.conditions import printable
from outlast.api.objects import Obj
from outlast.rendering.admission.literals import literal
from outlast.rendering.admission.scalars import tests
from outlast.rendering.parameters.outline import Node, Outline
from outlast.rendering.parameters.renames import former_names
from outlast.rendering.parameters.schema import declared, is_within, subschemas

_NODES = 300
_DEPTH = 10
_PIECE = 2000  # characters: the time that CEL's type checker takes grows with the square of an expression's length
_LONGEST = 30_000  # of an expression that cannot be split. Kubernetes takes 100,000
_MOST_REQUIRED = 100
_SAID = 200


def compile_checks(parameters: Obj | None, of_chart: bool, prefix: str) -> Obj:
    """Compile a schema. Raises InvalidTemplate.

    Returns `variables`, as pairs of a name and an expression, and `leftOut`, which names what is not checked. The last
    variable is called `prefix`, and gives the problems, each followed by "; ".
    """
    nodes = _NODES
    while True:
        outline = Outline(parameters, of_chart=of_chart, nodes=nodes, depth=_DEPTH)
        compiler = _Compiler(outline, prefix)
        variables = compiler.variables()
        if nodes == 0 or all(len(expression) <= _LONGEST for _, expression in variables):
            unread = [] if outline.is_readable else ["all but the names"]
            return {"variables": variables, "leftOut": [*unread, *compiler.left_out, *outline.left_out]}
        nodes //= 2


def _saying(fails: str, label: str, problem: str) -> str:
    said = problem if len(problem) <= _SAID else problem[:_SAID] + "..."
    return f'{fails}?{literal(printable(f"{label}: {said}") + "; ")}:""'


def _joined(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f'[{",".join(parts)}].join("")'


class _Compiler:
    def __init__(self, outline: Outline, prefix: str) -> None:
        self._outline = outline
        self._prefix = prefix
        self._pieces: list[tuple[str, str]] = []
        self.left_out: list[str] = []

    def variables(self) -> list[tuple[str, str]]:
        problems = self._mapping(self._outline.root, "variables.values") or '""'
        if uses := self._old_names_in_use():
            problems = f'{"||".join(uses)}?"":({problems})'
        return [*self._pieces, (self._prefix, problems)]

    def _old_names_in_use(self) -> list[str]:
        """Tests for the renamings that can move a value from one mapping to another, which is not followed here."""
        uses = []
        for old, new in self._outline.moves.items():
            steps, value = [], "variables.values"
            for name in old:
                steps.append(f"type({value})==map&&{literal(name)} in {value}")
                value += f"[{literal(name)}]"
            uses.append("&&".join(steps) + (f"&&type({value})!=map" if is_within(new, old) else ""))
        parts = (part for _, part in subschemas(self._outline.schema.root))
        if names := sorted({name for former in former_names(list(parts)) for name in former.split(".")}):
            hidden = [*names, ""] if self._outline.moves else names  # "." splits into empty names
            uses.append(f'variables.supplied.exists(p,p.split(".").exists(n,n in {literal(hidden)}))')
        return uses

    def _value(self, node: Node, x: str) -> str | None:
        """The problems of the value `x`: the first of its own, or else those within it."""
        own: dict[str, str] = {}
        for test in tests(self._outline, node.enforced, x):
            if test.fails is None:
                self.left_out.append(f"that {node.label} is {test.expected[:60]}")
            else:
                own.setdefault(test.fails, _saying(test.fails, node.label, f"expected {test.expected}")[:-2])
        within = ""
        if mapping := self._mapping(node, x):
            within += f"type({x})==map?({mapping}):"
        item = f"i{node.depth}"
        if node.items and (each := self._value(node.items, item)):
            within += f'type({x})==list?{x}.map({item},{each}).join(""):'
        return "".join(own.values()) + within + '""' if own or within else None

    def _mapping(self, node: Node, x: str) -> str | None:
        parts = [*self._unknown(node, x), *self._missing(node, x)]
        for name, child in node.properties.items():
            value, bound = f"{x}[{literal(name)}]", f"v{child.depth}"
            # Only a value with a path can be split into variables, and those cannot see a bound name.
            has_parts = child.path is not None and (child.properties or child.required or child.known is not None)
            if problems := self._value(child, value if has_parts or child.others else bound):
                given = f"{literal(name)} in {x}&&{value}!=null"  # null unsets
                if child.path is not None:
                    given += f"&&!({literal('.'.join(child.path))} in variables.replaced)"
                checked = f"({problems})" if has_parts or child.others else f"[dyn({value})].map({bound},{problems})[0]"
                parts.append(f'{given}?{checked}:""')
        parts += self._others(node, x)
        if not parts:
            return None
        return _joined(parts if node.path is None else self._split(parts))

    def _unknown(self, node: Node, x: str) -> list[str]:
        if node.known is None:
            return []
        if len(known := literal([*node.known, *node.old_names])) > _LONGEST // 2:
            self.left_out.append(f"the names in {node.label}")
            return []
        start = literal(printable(node.label) + ".")
        said = f'{start}+(k.matches("^[ -~]{{0,63}}$")?string(k):"?")+": unknown value; "'
        return [f'{x}.map(k,k in {known}||{x}[k]==null?"":{said}).join("")']

    def _missing(self, node: Node, x: str) -> list[str]:
        parts = []
        if len(node.required) > _MOST_REQUIRED:
            self.left_out.append(f"some of what {node.label} requires")
        for name in node.required[:_MOST_REQUIRED]:
            names = [name, *(old for old, new in node.old_names.items() if new == name)]
            absent = "&&".join(f"!({literal(each)} in {x})" for each in names)
            if node.path is not None:
                absent += f"&&!{_is_supplied((*node.path, name))}"
            parts.append(_saying(absent, f"{node.label}.{name}", "required"))
        return parts

    def _others(self, node: Node, x: str) -> list[str]:
        key = f"k{node.depth}"
        if not (node.others and (each := self._value(node.others, f"{x}[{key}]"))):
            return []
        names = literal([*declared(node.possible), *node.old_names])
        if len(names) > _LONGEST // 2:
            self.left_out.append(node.others.label)
            return []
        problems = f'{x}.map({key},{key} in {names}||{x}[{key}]==null?"":{each}).join("")'
        return [problems if node.path is None else f'{_is_supplied(node.path)}?"":{problems}']

    def _split(self, parts: list[str]) -> list[str]:
        """Move long runs of parts into variables, which are evaluated only if they are reached."""
        if sum(map(len, parts)) <= _PIECE // 2:
            return parts
        runs: list[list[str]] = [[]]
        for part in parts:
            if runs[-1] and sum(map(len, runs[-1])) + len(part) > _PIECE:
                runs.append([])
            runs[-1].append(part)
        first = len(self._pieces)
        self._pieces += [(f"{self._prefix}_{first + index}", _joined(run)) for index, run in enumerate(runs)]
        return [f"variables.{name}" for name, _ in self._pieces[first:]]


def _is_supplied(path: tuple[str, ...]) -> str:
    """A test of whether anything but the Operand's own values sets this value, or a part of it."""
    start = "".join(f"{name}." for name in path)
    return f'variables.supplied.exists(p,p=="."||(p+".").startsWith({literal(start)}))'
