"""What `outlast adopt` reads, with no cluster: Helm's records and a file of values."""

import base64
import gzip

import pytest

from outlast.admin.moving.releases import HelmRelease, decoded, encoded
from outlast.api.errors import OutlastError
from outlast.api.objects import Key
from outlast.kube.resources import SECRETS
from outlast.rendering.documents import read_file

RELEASE = {
    "name": "shop",
    "namespace": "store",
    "version": 3,
    "info": {"status": "deployed"},
    "chart": {"metadata": {"name": "web", "version": "1.2.3+a1b2c3"}},
    "manifest": "---\n# Source: off.yaml\n---\n{apiVersion: v1, kind: Service, metadata: {name: a, name: b}}",
}


def test_a_release_is_read_as_helm_reads_it():
    release = HelmRelease(Key("store", "shop"), SECRETS, decoded(encoded(RELEASE)))
    assert [obj["metadata"]["name"] for obj in release.objects] == ["b"] and release.values == {}
    assert release.is_of("web", "1.2.3") and not release.is_of("web", "1.2.4") and not release.is_of("db", "1.2.3")


@pytest.mark.parametrize(
    "content", [b"", b"[]", b'{"version": 1}', gzip.compress(b"{}" * 99, mtime=0)[:20], b"\x1f\x8bxxxxxxxxxx"]
)
def test_a_damaged_record_is_named(content):
    record = encoded(RELEASE) | {"data": {"release": base64.b64encode(base64.b64encode(content)).decode()}}
    with pytest.raises(OutlastError, match=r"Secret store/sh.helm.release.v1.shop.v3, Helm's record .* is damaged"):
        decoded(record)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("# nothing\n", {}),
        ("---\na: {b: 1}\n---\n---\na: {c: null}\n", {"a": {"b": 1, "c": None}}),
        ('{"a": 1}', {"a": 1}),
    ],
)
def test_a_file_of_values_is_merged_as_by_helm(text, values):
    assert read_file(text, "values.yaml") == values


@pytest.mark.parametrize(
    ("text", "message"), [("- a\n", "values.yaml must hold a YAML mapping"), ("a: [\n", "values.yaml:")]
)
def test_a_file_that_holds_no_values_is_refused(text, message):
    with pytest.raises(OutlastError, match=message):
        read_file(text, "values.yaml")
