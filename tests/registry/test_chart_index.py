"""Reading a chart repository's index.yaml."""

import json

import pytest

from outlast.api import limits
from outlast.registry.charts.index import Entry, read_index
from outlast.registry.content import BadContent

DIGEST = "1234567890" * 6 + "1234"
INDEX = f"""\
apiVersion: v1
entries:
  other:
  - {{version: 9.0.0, urls: &shared [shared.tgz], description: "shop:\\n  - version: 8.0.0"}}
  shop:
  - annotations: {{version: 7.0.0}}
    dependencies:
    - {{name: db, version: 6.0.0}}
    digest: {DIGEST}
    urls:
    - shop-1.10.tgz
    version: 1.10
  - &second {{version: v1.2.3, urls: [a.tgz, mirror.tgz], digest: "sha256:{DIGEST}"}}
  - {{version: 1.2.3, urls: [again.tgz]}}
  - {{<<: *second, version: 1.2.2}}
  - {{version: 1.0.0+b.1, urls: *shared, digest: not-a-digest}}
  - {{version: latest, urls: [a.tgz]}}
  - {{version: 0.3.0, urls: []}}
  - {{version: 0.2.0, urls: [a.tgz], removed: true}}
  - null
generated: 2026-01-01T00:00:00Z
"""
ENTRIES = {
    "1.10.0": Entry("shop-1.10.tgz", f"sha256:{DIGEST}"),
    "1.2.3": Entry("a.tgz", f"sha256:{DIGEST}"),
    "1.2.2": Entry("a.tgz", f"sha256:{DIGEST}"),
    "1.0.0+b.1": Entry("shared.tgz", None),
}


@pytest.mark.parametrize(
    "data",
    [INDEX.encode(), INDEX.replace("\n", "\r\n").encode("utf-8-sig"), f"---\n---\n{INDEX}".encode("utf-16")],
    ids=["plain", "windows", "utf-16"],
)
def test_only_the_usable_entries_of_one_chart_are_kept(data):
    listing = read_index(data, "shop")
    assert (listing.entries, listing.charts) == (ENTRIES, ("other", "shop"))


@pytest.mark.parametrize("escape", [r"\ud83d\ude00", r"\uD83D\uDE00"])  # as Python writes it, and as Java does
def test_an_index_may_be_json(escape):
    index = {"entries": {"shop": [{"version": "1.0.0", "urls": ["a.tgz"], "description": "caf\u00e9 \U0001f600"}]}}
    text = json.dumps(index, indent="\t").replace(r"\ud83d\ude00", escape)
    assert read_index(text.encode(), "shop").entries == {"1.0.0": Entry("a.tgz", None)}


def test_an_entry_may_merge_one_that_is_merged_itself_or_several():
    index = b"""
    entries:
      shop:
      - &first {version: 1.0.0, urls: [a.tgz]}
      - &second {<<: *first, version: 2.0.0}
      - {<<: *second, version: 3.0.0}
      - {version: 4.0.0, <<: [{urls: [b.tgz]}, *first]}
    """
    urls = {version: entry.url for version, entry in read_index(index, "shop").entries.items()}
    assert urls == {"1.0.0": "a.tgz", "2.0.0": "a.tgz", "3.0.0": "a.tgz", "4.0.0": "b.tgz"}


def test_merged_values_count_against_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "INDEX_NODES", 1000)
    wide = ", ".join(f"k{number}: v" for number in range(100))
    with pytest.raises(BadContent, match="more than the limit of 1000 values"):
        read_index(f"entries: {{shop: [&wide {{{wide}}}{', {<<: *wide}' * 100}]}}".encode(), "shop")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no list of charts"),
        (b"<html><body>Sign in</body></html>", "no list of charts"),
        (b'entries:\n  shop:\n  - version: "1.0', "line 3 is invalid YAML"),
        (b"\x1f\x8b\x08", "not YAML text"),
        (b"entries: {other: " + b"[" * 200 + b"]" * 200 + b"}", "nested more than 128"),
        (b"entries: {shop: " + b"[" * 200 + b"]" * 200 + b"}", "nested more than 128"),
    ],
    ids=range(6),
)
def test_what_is_no_index_is_refused_with_its_cause(data, message):
    with pytest.raises(BadContent, match=message):
        read_index(data, "shop")
