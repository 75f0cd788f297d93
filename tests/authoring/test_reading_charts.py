"""Reading a chart or a wrapper from disk."""

import gzip
import tarfile

import pytest

from outlast.admin.publishing import differences
from outlast.api import limits
from outlast.api.errors import OutlastError
from outlast.authoring.charts.metadata import semver_of
from outlast.authoring.charts.packing import repack
from outlast.authoring.folder import load_template, template_object
from outlast.records import charts
from outlast.records.archive import content_digest
from outlast.rendering.chart_archive import unpack
from testkit.registries.charts import ballast, package, write_chart
from testkit.registries.repositories import archive

HEAD = "apiVersion: v2\nname: shop\nversion: 1.0.0\n"
REWRITTEN = "appVersion: 2.5\nengine: gotpl\nkeywords: []\ndescription: |\n  Two\n  lines.\n"
CHART_FILE = ("shop/Chart.yaml", HEAD.encode())


def files_of(path):
    return unpack(load_template(path).chart.packed())


def entry(name, **fields):
    made = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(made, field, value)
    return made, b""


def test_a_folder_and_what_helm_packages_of_it_are_the_same_release(tmp_path):
    ignored = {"notes.bak": "", "docs/a.md": "", "ci/x/deep.yaml": "", "templates/.swap": "", "top.txt": ""}
    kept = {"files/top.txt": "", "files/docs": "a file, not a folder", "crds/a.yaml": "\ufeffkind: X\r\n"}
    rules = {".helmignore": "# comment\r\n*.ba[a-k]\r\ndocs/\r\nci/*\r\n/top.txt\r\n"}
    needs = {
        "Chart.yaml": f"{HEAD}{REWRITTEN}dependencies: [{{name: cache, version: 1.x}}, {{name: db, version: 1.x}}]\n"
    }
    chart = write_chart(tmp_path / "shop", "shop", files=ignored | kept | rules | needs)
    write_chart(chart / "charts" / "any-name", "cache")
    package(write_chart(tmp_path / "db", "db"), tmp_path).rename(chart / "charts" / "db-1.0.0.tgz")

    from_folder, from_helm = load_template(chart), load_template(package(chart, tmp_path))
    assert differences(from_folder, from_helm) == []
    assert files_of(chart).keys() >= {*kept, "charts/db/values.yaml", "charts/cache/values.yaml"}
    assert not files_of(chart).keys() & ignored.keys()
    assert (from_folder.package, from_folder.version, from_folder.privileged) == ("shop", "1.0.0", True)
    assert repack(from_folder.chart.packed()).data == from_folder.chart.packed()

    (chart / "charts" / "any-name" / "values.yaml").write_text("greeting: other\n")
    assert differences(load_template(chart), from_helm) == ["the chart's charts/cache/values.yaml"]


def test_a_dependency_in_a_folder_beside_the_chart_is_taken_along(tmp_path):
    write_chart(tmp_path / "common", "common")
    needs = f"{HEAD}dependencies: [{{name: common, version: 1.x, repository: 'file://../common'}}]\n"
    assert "charts/common/Chart.yaml" in files_of(write_chart(tmp_path / "shop", "shop", files={"Chart.yaml": needs}))


@pytest.mark.parametrize(
    ("spelled", "version"),
    [
        ("v1.2.3", "1.2.3"),
        ("1.2", "1.2.0"),
        ("2024.01.05", "2024.1.5"),
        ("v2-rc.1+b", "2.0.0-rc.1+b"),
        ("1.2.3.4", None),
    ],
)
def test_a_version_that_helm_takes_becomes_strict_semver(spelled, version):
    assert semver_of(spelled) == version


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"Chart.yaml": f"{HEAD}type: library\n"}, "shop is a library chart"),
        ({"Chart.yaml": f"{HEAD}dependencies: [{{name: db, version: 2.x}}]\n"}, "db 2.x.*helm dependency build"),
        ({"requirements.yaml": "dependencies: [{name: db}]\n"}, "depends on db"),
        ({"Chart.yaml": "name: shop\nversion: latest\n"}, "Chart.yaml: version must be a SemVer version"),
        ({"Chart.yaml": "name: ../shop\nversion: 1.0.0\n"}, "name must be the chart's name"),
        ({"Chart.yaml": "name: shop\n  version: [\n"}, "Chart.yaml:2: invalid YAML"),
        ({"charts/db-1.0.0.tgz": "version https://git-lfs"}, "charts/db-1.0.0.tgz: .*not a .tgz"),
        ({"charts/db/values.yaml": ""}, "charts/db is no chart"),
        ({".helmignore": "**/x\n"}, r"\.helmignore:1: .*not supported"),
    ],
)
def test_a_bad_chart_is_refused_with_its_cause(tmp_path, files, message):
    with pytest.raises(OutlastError, match=message):
        load_template(write_chart(tmp_path, "shop", files=files))


@pytest.mark.parametrize(
    ("target", "message"),
    [("../outside", "link out of the chart"), ("missing", "link to nothing"), (".", "link to a folder that holds it")],
)
def test_a_link_may_not_leave_the_chart(tmp_path, target, message):
    (tmp_path / "outside").write_text("not the chart's")
    chart = write_chart(tmp_path / "shop", "shop")
    (chart / "inside").symlink_to("values.yaml")
    assert files_of(chart)["inside"] == files_of(chart)["values.yaml"]
    (chart / "link").symlink_to(target)
    with pytest.raises(OutlastError, match=message):
        load_template(chart)


BAD_ARCHIVES = {
    "cut short": archive(CHART_FILE)[:-6],
    "not a .tgz": b"<html>Not found</html>",
    "holds no chart": archive(("shop/values.yaml", b"")),
    "'shop/../../x', which is outside the chart": archive(CHART_FILE, ("shop/../../x", b"")),
    "'/x', which is outside the chart": archive(CHART_FILE, ("/x", b"")),
    "holds the link": archive(CHART_FILE, entry("shop/x", type=tarfile.SYMTYPE, linkname="../../x")),
    "not a plain file": archive(CHART_FILE, entry("shop/x", type=tarfile.FIFOTYPE)),
    "twice": archive(CHART_FILE, CHART_FILE),
    "unpacks to more than the limit of 100 MiB": gzip.compress(entry("shop/x", size=101 * limits.MIB)[0].tobuf()),
}


@pytest.mark.parametrize("message", BAD_ARCHIVES)
def test_a_bad_archive_is_refused_with_its_cause(tmp_path, message):
    (tmp_path / "shop.tgz").write_bytes(BAD_ARCHIVES[message])
    with pytest.raises(OutlastError, match=f"shop.tgz: .*{message}"):
        load_template(tmp_path / "shop.tgz")


def test_a_chart_past_the_limit_is_refused(tmp_path):
    with pytest.raises(OutlastError, match="packed, past the limit of 10 MiB"):
        load_template(write_chart(tmp_path, "shop", files=ballast(10_300)))


def wrapper(folder, chart="{path: ./chart}", **files):
    write_chart(folder / "chart", "shop", "v3.1")
    (folder / "template.yaml").write_text(f"package: store\nversion: 1.0.0\nchart: {chart}\n")
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    return folder


def test_a_wrapper_holds_its_chart_its_values_and_its_own_manifests(tmp_path):
    spec = load_template(wrapper(tmp_path, values_yaml_j2="greeting: hi\n", alerts_yaml="kind: ConfigMap\n"))
    assert (spec.package, spec.version, spec.privileged) == ("store", "1.0.0", False)
    assert (spec.chart.name, spec.chart.version, spec.chart.values) == ("shop", "v3.1", "greeting: hi\n")
    assert spec.manifests == "--- # outlast plain: alerts.yaml\nkind: ConfigMap\n"


@pytest.mark.parametrize(
    ("chart", "files", "message"),
    [
        ("{path: ./nothing}", {}, "chart.path: there is no"),
        ("./chart", {}, "expected {path: ./chart}"),
        ("{path: ./chart, url: 'oci://a/b'}", {}, "give either path, or url"),
        ("{url: 'oci://a/b'}", {}, "url needs a version"),
        ("{path: ./chart}", {"values_yaml": "a: b"}, "name the chart's values values.yaml.j2"),
        ("{path: ./chart, open: true}", {"values_yaml_j2": "a: b"}, "an open chart takes no"),
    ],
)
def test_a_bad_wrapper_is_refused_with_its_cause(tmp_path, chart, files, message):
    with pytest.raises(OutlastError, match=message):
        load_template(wrapper(tmp_path, chart, **files))


def test_a_templates_digest_follows_its_chart_and_not_how_that_is_stored(tmp_path):
    def template(name, seed):
        return template_object(load_template(write_chart(tmp_path / name, "shop", files=ballast(1000, seed))))

    whole = template("one", 1)
    in_parts, parts = charts.split(whole)
    assert len(parts) == 2
    assert content_digest(in_parts) == content_digest(whole) != content_digest(template("other", 2))
