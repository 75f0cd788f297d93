"""The uninstall-resilience suite: the operator runs from its own image, and is taken away by every route."""

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{module}" for module in ("control", "operands", "trial")))
