"""Logs, as one JSON object to a line, so that no user's text can forge an entry."""

import json
import logging
from datetime import UTC, datetime

from outlast.runtime.log_limit import NamespaceLimit

_EXTRAS = ("key", "reason", "traceback", "dropped")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            **{field: getattr(record, field) for field in _EXTRAS if hasattr(record, field)},
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    handler.addFilter(NamespaceLimit())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("outlast").setLevel(level.upper())
    # kopf logs each failed try of its watches; our own informers have said why already.
    logging.getLogger("kopf").setLevel(logging.CRITICAL)
