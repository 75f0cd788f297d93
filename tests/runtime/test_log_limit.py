import logging

from outlast.api import limits
from outlast.runtime.log_limit import NamespaceLimit


def about(key):
    return logging.makeLogRecord({"key": key} if key else {})


def test_a_flood_silences_only_its_own_namespace_and_the_gap_is_told():
    now = 0.0
    limit = NamespaceLimit(lambda: now)
    assert sum(limit.filter(about(f"noisy/o{n}")) for n in range(limits.LOG_LINES + 50)) == limits.LOG_LINES
    assert limit.filter(about("quiet/hello"))
    assert limit.filter(about(None))
    now, later = 1.0, [about("noisy/o") for _ in range(100)]
    assert sum(map(limit.filter, later)) == limits.LOG_LINES_PER_SECOND
    assert later[0].dropped == 50
