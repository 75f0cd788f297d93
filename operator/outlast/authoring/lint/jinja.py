"""What `lint` finds in a template's Jinja without running it, and so in branches that no example takes too."""

import re
from collections.abc import Iterator

from jinja2 import nodes

from outlast.api.objects import Obj
from outlast.api.spelling import did_you_mean
from outlast.authoring.lint.findings import Finding
from outlast.rendering.bundle import File
from outlast.rendering.jinja.environment import GLOBALS, syntax_tree

REVIEWED = "outlast: reviewed"

_GIVEN = {"operand", "template", "values", "cluster", "secret", "certificate", "loop", "caller", "varargs", "kwargs"}
_OPENERS = {"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "x-kubernetes-preserve-unknown-fields"}
_RBAC = re.compile(r"""\bkind["']?:\s*["']?(Cluster)?Role(Binding)?\b""")
_RBAC_GROUP = re.compile(r"""\bapiVersion["']?:\s*["']?rbac\.authorization\.k8s\.io/""")
_ACCOUNT = re.compile(r"\bserviceAccount(Name)?:")


def review(files: list[File], parameters: Obj | None) -> list[Finding]:
    """Find unknown names, and values that decide RBAC. The files must be valid Jinja."""
    trees = {file: syntax_tree(file.name, file.text) for file in files if file.jinja}
    defined = {*_GIVEN, *GLOBALS}
    for tree in trees.values():
        defined |= {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
        defined |= {macro.name for macro in tree.find_all(nodes.Macro)}
    carriers = _carriers(list(trees.values()))
    return [
        finding
        for file, tree in trees.items()
        for finding in (*_unknown(file, tree, defined, parameters or {}), *_values_in_rbac(file, tree, carriers))
    ]


def _unknown(file: File, tree: nodes.Template, defined: set[str], parameters: Obj) -> Iterator[Finding]:
    def finding(node: nodes.Node, problem: str, name: str, known: list[str]) -> Finding:
        return Finding(file.name, node.lineno, "error", problem + did_you_mean(name, known))

    for name in tree.find_all(nodes.Name):
        if name.name not in defined:
            yield finding(name, f"{name.name} is never defined", name.name, sorted(defined))
    if (
        parameters.get("additionalProperties")
        or parameters.get("unevaluatedProperties")
        or parameters.keys() & _OPENERS
    ):
        return
    declared = list(parameters.get("properties", ()))
    methods = {id(call.node) for call in tree.find_all(nodes.Call)}
    for use in tree.find_all(nodes.Getattr):
        of_values = isinstance(use.node, nodes.Name) and use.node.name == "values"
        if of_values and id(use) not in methods and use.attr not in declared:
            yield finding(use, f"values.{use.attr} is not among the parameters", use.attr, declared)


def _reads(node: nodes.Node, names: set[str]) -> Iterator[nodes.Name]:
    """Where these names are read, other than in a condition.

    A value that only switches between the author's choices adds nothing to them.
    """
    if isinstance(node, nodes.Name) and node.ctx == "load" and node.name in names:
        yield node
    for child in node.iter_child_nodes(exclude=("test",)):
        yield from _reads(child, names)


def _carriers(trees: list[nodes.Template]) -> set[str]:
    """`values`, and the variables and macros that take their content from it."""
    flows: list[tuple[nodes.Node, set[str]]] = []
    for node in (node for tree in trees for node in tree.find_all(nodes.Stmt)):
        if isinstance(node, nodes.Macro):
            flows.append((node, {node.name}))
        elif isinstance(node, nodes.For | nodes.Assign | nodes.AssignBlock):
            flows.append((node.iter if isinstance(node, nodes.For) else node, _names(node.target)))
        elif isinstance(node, nodes.With):
            flows += zip(node.values, map(_names, node.targets), strict=True)
    carriers = {"values"}
    while more := {name for source, names in flows if any(_reads(source, carriers)) for name in names} - carriers:
        carriers |= more
    return carriers


def _names(target: nodes.Node) -> set[str]:
    found = (target, *target.find_all(nodes.Name))
    return {node.name for node in found if isinstance(node, nodes.Name | nodes.NSRef)}


def _values_in_rbac(file: File, tree: nodes.Template, carriers: set[str]) -> Iterator[Finding]:
    used = {name.lineno for output in tree.find_all(nodes.Output) for name in _reads(output, carriers)}
    start = 1
    for document in re.split(r"(?m)^(?=---)", file.text):
        grants = _RBAC.search(document) and _RBAC_GROUP.search(document)
        for number, line in enumerate(document.split("\n"), start) if REVIEWED not in document else ():
            if line and number in used and (grants or _ACCOUNT.search(line)):
                what = "RBAC" if grants else "the ServiceAccount"
                advice = f"bound it in the schema, then comment `# {REVIEWED}` in this document"
                yield Finding(file.name, number, "warning", f"a value decides {what}, and so a tenant does; {advice}")
        start += document.count("\n")
