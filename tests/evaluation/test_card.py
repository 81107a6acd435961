import dataclasses

from evaluation.card import model_card
from tests.rigs.worlds import random_world


def test_every_key_can_be_read_on_the_card():
    world = random_world()
    world.config = dataclasses.replace(world.config, actions=("NOOP", "UPFIRE", "|"))
    rows = model_card(world, [], command="", training="").splitlines()[-3:]
    assert rows == ["| NOOP | no key |", "| UPFIRE | ArrowUp + Space |", r"| \| | \| |"]
