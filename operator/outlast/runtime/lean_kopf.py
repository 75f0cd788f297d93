"""kopf, without the client libraries that it loads if they are installed, only to recognise their model classes.

They would cost a pod 20 MiB and 40% of its time to start.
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
