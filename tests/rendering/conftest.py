from dataclasses import replace
from textwrap import dedent

import pytest

from outlast.api.objects import Key
from outlast.api.operand import OperandSpec
from outlast.api.template import TemplateSpec
from outlast.rendering.render import Cluster, Template
from outlast.rendering.request import Rendering, Request

NOW = 1_800_000_000.0
ANYTHING = {"additionalProperties": True}


@pytest.fixture(scope="session")
def rendering():
    """Renders in this process. Further keywords are fields of the template's spec."""

    def run(manifests, values=None, *, patches=(), sourced=(), generated=None, scopes=None, now=NOW, apis=(), **fields):
        template, policies = manifests, fields.pop("policies", ())
        if isinstance(manifests, str):
            spec = {"package": "app", "version": "1.0.0", "manifests": dedent(manifests), "parameters": ANYTHING}
            template = TemplateSpec.model_validate(spec | fields)
        operand = OperandSpec.model_validate({"package": "app", "values": values or {}, "patches": list(patches)})
        cluster = ("v1.34.1-eks-5", frozenset({"apps/v1", "apps/v1/Deployment", *apis}), scopes)
        request = Request(Key("team", "hello"), operand, template, tuple(sourced), *cluster, generated or {}, now)
        inputs = replace(request, policies=policies).inputs()
        return Rendering.of(template, Template(template.wire()).render(inputs, Cluster.of(request.cluster())))

    return run


@pytest.fixture(scope="session")
def fields(rendering):
    """Renders the fields of one custom object, which start on line 2, and gives them back."""

    def run(text, values=None, **options):
        manifests = dedent(text) + "\napiVersion: example.org/v1\nkind: Thing\nmetadata: {name: thing}\n"
        [thing] = rendering(manifests if text.startswith("\n") else "\n" + manifests, values, **options).objects
        return {key: value for key, value in thing.items() if key not in ("apiVersion", "kind", "metadata")}

    return run
