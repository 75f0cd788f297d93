"""A cached property that takes no lock.

Before Python 3.12, all instances of a class share one lock for each `functools.cached_property`. A heavy namespace's
thread that stands still inside one would stop the event loop at the same property of any other object.
"""

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):  # a subclass, so that pydantic knows it
        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value
