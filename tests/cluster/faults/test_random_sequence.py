"""A short run of what `make soak` does for long."""

import pytest

from benchmarks.soak.rounds import play_deck, populate
from benchmarks.soak.world import World


@pytest.mark.exclusive
def test_the_promises_hold_through_a_random_sequence(proxied, proxy, package, create_namespace):
    world = World(proxied, proxy, package, [create_namespace("soak") for _ in range(2)], seed=1)
    populate(world)
    for played in play_deck(world):
        print(played)
