"""Charts that are too large for one object, from `publish` to `restore`."""

import asyncio
import json
from contextlib import suppress

import pytest

from outlast.api import labels
from outlast.authoring.folder import load_template, template_object
from outlast.kube.client import connect
from outlast.records import charts
from testkit.clusters.client import ApiError
from testkit.harness import installation
from testkit.harness.handles import Template
from testkit.harness.waiting import eventually
from testkit.registries.charts import ballast, write_chart
from testkit.registries.charts import package as helm_package

STATE = labels.STATE_NAMESPACE


@pytest.fixture
def chart(tmp_path, package):
    return lambda version="1.0.0", seed=0: write_chart(tmp_path / f"{seed}", package, version, ballast(1000, seed))


@pytest.fixture
def parts(cluster, package):
    def parts():
        found = cluster.list("ConfigMap", STATE, labels=labels.CHART_OF)
        return {p["metadata"]["name"]: p["metadata"] for p in found if package in json.dumps(p["metadata"])}

    return parts


def test_parts_are_published_repaired_and_removed_with_their_template(
    cluster, operator, chart, parts, package, namespace, create_operand, tmp_path
):
    def publish(path, *flags):
        return cluster.outlast("publish", path, *flags).stdout.split(maxsplit=1)[1].strip()

    folder, name = chart(), f"{package}-1.0.0"
    assert (publish(folder, "--dry-run"), parts()) == ("published (dry run)", {})
    assert publish(folder) == "published"
    assert [part["ownerReferences"][0]["name"] for part in parts().values()] == [name, name]
    assert publish(helm_package(folder, tmp_path), "--allow-namespace", namespace) == "updated"
    refused = cluster.outlast("publish", chart(seed=1), check=False).stderr
    assert "differs in the chart's ballast-1.bin, the chart's ballast-0.bin" in refused

    hello = create_operand(package)
    hello.wait("Ready")
    (tmp_path / "operand.json").write_text(json.dumps(hello.get()))
    assert "no difference" in cluster.outlast("diff", tmp_path / "operand.json").stderr
    tried = write_chart(tmp_path / "next", package, "1.1.0", {"values.yaml": "greeting: next"})
    assert "greeting: next" in cluster.outlast("diff", tmp_path / "operand.json", "-t", tried, check=False).stdout

    cluster.delete("ConfigMap", min(parts()), STATE)
    assert (publish(folder), len(parts())) == ("repaired", 2)
    cluster.delete("OperandTemplate", name)
    eventually(lambda: not parts())


def test_a_template_without_its_parts_says_so_until_they_are_there(
    cluster, operator, chart, parts, package, namespace, create_operand
):
    folder = chart("1.0.0-dev")
    stored = charts.split(template_object(load_template(folder)))[0]
    stored["spec"]["allowedNamespaces"] = [namespace]
    cluster.apply([stored], manager="outlast")
    template, hello = Template(cluster, stored["metadata"]["name"]), create_operand(package, version="1.0.0-dev")
    template.wait("Valid", False, "ChartIncomplete", "is missing; publish the chart again")
    hello.wait("Ready", False, "RenderFailed", "is missing; publish the chart again")

    cluster.outlast("publish", folder)
    hello.wait("Ready")
    template.wait("Ready")

    before, edited = parts(), chart("1.0.0-dev", seed=1)
    (edited / "values.yaml").write_text("greeting: edited\n")
    cluster.outlast("publish", edited)
    eventually(lambda: hello.object("ConfigMap")["data"]["greeting"] == "edited")
    assert len(parts()) == 2
    assert not parts().keys() & before.keys()


@pytest.mark.exclusive
def test_what_an_interrupted_publish_left_is_swept(cluster, operator, chart, parts, package, monkeypatch):
    async def interrupted(version, seed, *, written):
        async def write(template):
            if written:
                cluster.create(template)
            raise KeyboardInterrupt

        async with connect(str(cluster.kubeconfig)) as api:
            with pytest.raises(KeyboardInterrupt):
                await charts.publish(api, template_object(load_template(chart(version, seed))), write)

    async def sweep():
        async with connect(str(cluster.kubeconfig)) as api:
            await charts.sweep(api, lambda: cluster.list("OperandTemplate"))

    def owners():
        return sorted(len(part.get("ownerReferences", ())) for part in parts().values())

    operator.stop()
    asyncio.run(interrupted("1.0.0", 1, written=True))
    asyncio.run(interrupted("2.0.0", 2, written=False))
    operator.start()
    eventually(lambda: owners() == [0, 0, 1, 1])
    monkeypatch.setattr(charts, "_ABANDONED_SECONDS", -60)
    asyncio.run(sweep())
    assert owners() == [1, 1]


@pytest.mark.exclusive
def test_restore_brings_a_large_chart_back_after_the_crds_were_deleted(
    cluster, operator, chart, parts, package, namespace, create_operand
):
    cluster.outlast("publish", chart(), "--allow-namespace", namespace, "--allow-namespace", "withdrawn")
    hello = create_operand(package)
    hello.wait("Ready")

    # With a part lost, and an operator that has never read it, objects are repaired and the copy follows the template.
    operator.stop()
    cluster.delete("ConfigMap", min(parts()), STATE)
    cluster.delete("ConfigMap", hello.name, namespace)
    template = Template(cluster, f"{package}-1.0.0")
    template.patch(allowedNamespaces=[namespace])
    operator.start()
    template.wait("Valid", False, "ChartIncomplete")
    eventually(lambda: hello.object("ConfigMap"))
    operator.settle()
    settings, stored = hello.object("ConfigMap"), template.get()["spec"]

    operator.stop()
    cluster.outlast("release")
    cluster.kubectl("delete", "crd", "operands.outlast.dev", "operandtemplates.outlast.dev")
    for name in parts():  # or the garbage collector would, in its own time
        with suppress(ApiError):
            cluster.delete("ConfigMap", name, STATE)
    installation.install_crds(cluster)
    operator.start()
    cluster.outlast("restore", hello.name, "-n", namespace, "--wait")

    assert template.get()["spec"] == stored
    assert hello.object("ConfigMap")["metadata"]["resourceVersion"] == settings["metadata"]["resourceVersion"]
    hello.patch(values={"greeting": "again"})
    eventually(lambda: hello.object("ConfigMap")["data"]["greeting"] == "again")
