"""A pattern holds the interpreter's lock, and so the Lease's thread too. None may be quadratic in a tenant's text."""

import pytest

from outlast.decisions.quantities import quantity
from outlast.rendering.helm import pems
from testkit.growth import growth

READERS = {
    "a quantity": lambda size: quantity("1" * size + "x"),
    "a certificate": lambda size: pems.swapped("-----BEGIN CERTIFICATE-----" + " " * size, {}),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_the_time_to_give_up_on_a_text_is_linear_in_it(read):
    assert growth(lambda size: lambda: [read(size) for _ in range(50)], 400) < 2
