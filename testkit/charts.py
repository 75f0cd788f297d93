"""Small Helm charts, written out in the test that needs them."""

import base64
import json
from textwrap import dedent

import yaml

from outlast.rendering import chart_archive


def chart_files(templates, values=None, *, name="app", version="1.0.0", files=None, **metadata):
    """A chart's files by path. `templates` is one text, or texts by their names under templates/."""
    named = {"app.yaml": templates} if isinstance(templates, str) else templates
    return {
        "Chart.yaml": yaml.safe_dump({"apiVersion": "v2", "name": name, "version": version, **metadata}),
        "values.yaml": yaml.safe_dump(values or {}),
        **{f"templates/{path}": dedent(text).lstrip("\n") for path, text in named.items()},
        **{path: dedent(text).lstrip("\n") for path, text in (files or {}).items()},
    }


def subchart(templates, values=None, *, name, **more):
    """The files of a subchart, to pass as the `files` of its parent."""
    return {f"charts/{name}/{path}": text for path, text in chart_files(templates, values, name=name, **more).items()}


def chart(templates, values=None, *, wrapper=None, name="app", version="1.0.0", **more):
    """`spec.chart` of a template: open, or wrapped if `wrapper` gives its values.yaml.j2."""
    files = chart_files(templates, values, name=name, version=version, **more)
    packed = chart_archive.pack(name, {path: text.encode() for path, text in files.items()})
    how = {"open": True} if wrapper is None else {"values": dedent(wrapper)}
    return {"name": name, "version": version, "archive": base64.b64encode(packed).decode(), **how}


def write_chart(folder, templates, values=None, **more):
    """A chart's folder, for `helm` or the command line."""
    for path, text in chart_files(templates, values, **more).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def hook(kind, name, events, body="", *, weight=0, policy=None, api_version="v1"):
    """A hook for `templates`. `body` is further top-level lines of YAML."""
    annotations = {"helm.sh/hook": events, "helm.sh/hook-weight": str(weight)}
    annotations |= {"helm.sh/hook-delete-policy": policy} if policy else {}
    metadata = f'{{name: "{name}", annotations: {json.dumps(annotations)} }}'
    return f"---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {metadata}\n{body}\n"


def hook_job(name, events, image="job:1", *, spec="", pod="", container="", **how):
    """`spec`, `pod` and `container` are further entries of those mappings, in flow style and ending in a comma."""
    template = f'{{spec: {{{pod} restartPolicy: Never, containers: [{{{container} name: job, image: "{image}"}}]}} }}'
    body = f"spec: {{{spec} backoffLimit: 0, template: {template} }}"
    return hook("Job", name, events, body, api_version="batch/v1", **how)
