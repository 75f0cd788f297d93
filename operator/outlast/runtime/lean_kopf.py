"""kopf, without the client libraries that it loads if they are installed, only to recognise their model classes.

kopf has no setting for that. "The process" in docs/architecture.md says what they would cost.
"""

import sys

_HIDDEN = [name for name in ("kubernetes", "pykube") if name not in sys.modules]

sys.modules.update(dict.fromkeys(_HIDDEN))  # type: ignore[arg-type]
try:
    import kopf
finally:
    for _name in _HIDDEN:
        del sys.modules[_name]

__all__ = ["kopf"]
