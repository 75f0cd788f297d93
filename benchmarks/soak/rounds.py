"""Shuffles the actions into rounds, and checks the promises after each round."""

from collections.abc import Container, Iterator

from benchmarks.soak import promises
from benchmarks.soak.actions import ALONE, MIXING, Action
from benchmarks.soak.world import World

_TENANTS = 4
_AT_A_TIME = 4


def populate(world: World) -> None:
    world.publish_policy()
    for number in range(_TENANTS):
        world.admit(world.packages[number % 2])
    promises.check(world)


def play_deck(world: World, without: Container[Action] = ()) -> Iterator[str]:
    """Every action once, in a random order. Yields each round before it is checked, and raises on a broken promise."""
    mixing = [action for action in world.random.sample(MIXING, len(MIXING)) if action not in without]
    rounds = [mixing[start : start + _AT_A_TIME] for start in range(0, len(mixing), _AT_A_TIME)]
    rounds += [[action] for action in ALONE if action not in without]
    for actions in world.random.sample(rounds, len(rounds)):
        # Two take all the blows, so that blows meet. One that is new in this round has nothing to lose yet.
        targets, played = world.random.sample(world.tenants, 2), []
        for action in actions:
            tenant = world.random.choice([each for each in targets if each in world.tenants])
            action(world, tenant)
            played.append(f"{action.__name__} {tenant.operand.name}")
        yield ", ".join(played)
        promises.check(world)
        world.withdraw_unused_releases()
