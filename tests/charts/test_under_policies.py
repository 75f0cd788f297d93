"""A policy reaches a chart's values, objects and hooks."""

import json

import pytest

from outlast.api.errors import RenderFailed
from testkit.charts import chart, hook_job

VALUES = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: seen}\ndata: {values: {{ .Values | toJson | quote }} }\n"


def test_an_open_chart_takes_the_values_that_it_has_names_for_and_its_hooks_are_mirrored(render):
    schema = json.dumps({"properties": {"declared": {"type": "integer"}}})
    templates = {"values.yaml": VALUES, "hook.yaml": hook_job("migrate", "pre-install")}
    given = chart(templates, {"a": 1, "b": {"c": 1}}, files={"values.schema.json": schema})
    policy = {
        "values": {"a": 2, "b": {"d": 2}, "declared": 2, "unknown": 2},
        "images": [{"from": "docker.io", "to": "m.example"}],
    }
    rendering = render(given, {"a": 3}, policies=[policy])
    assert json.loads(rendering.objects[0]["data"]["values"]) == {"a": 3, "b": {"c": 1, "d": 2}, "declared": 2}
    assert (
        rendering.hooks[0].manifest["spec"]["template"]["spec"]["containers"][0]["image"] == "m.example/library/job:1"
    )


@pytest.mark.parametrize("by", ["tenant", "policy"])
def test_a_patch_cannot_unmake_a_hook_by_replacing_its_annotations(render, by):
    def patched(path, value):
        patches = [{"target": {"kind": "Job"}, "patch": [{"op": "add", "path": path, "value": value}]}]
        given = {"policies": [{"patches": patches}]} if by == "policy" else {"patches": patches}
        return render(chart({"hook.yaml": hook_job("migrate", "pre-install")}), patchable=["/metadata"], **given)

    assert patched("/metadata/annotations/team", "a").hooks[0].events == ("pre-install",)
    with pytest.raises(RenderFailed, match=r"migrate: a patch may not remove helm\.sh/hook"):
        patched("/metadata/annotations", {"team": "a"})
