import contextlib
import sys

import pytest

from datasets import open_footage
from models import World
from models.actions import action_for, assign_keys
from ui.play.dreamer import Dreamer
from ui.play.session import Play
from utils.errors import WorldletError
from utils.subprocesses import Worker


@pytest.mark.parametrize(
    ("held", "action"),
    [
        ([], "none"),
        (["Shift"], "none"),
        (["ArrowRight", "Shift"], "right-fast"),
        (["ArrowUp", "ArrowLeft"], "up-left"),
        (["ArrowDown", "x"], "step-down"),
    ],
)
def test_held_keys_choose_the_action_that_uses_most_of_them(base_world, held, action):
    assert base_world.actions[action_for(base_world.keys, held)] == action


def test_actions_whose_names_spell_no_key_of_their_own_get_a_spare_one():
    keys = assign_keys(["none", "up", "jump", "fire"])
    assert list(keys.values()) == [[], ["ArrowUp"], ["1"], [" "]]


def test_a_tap_between_two_ticks_counts_once(coinrun_world, coinrun):
    play = Play(coinrun_world, coinrun)
    play.steer(["ArrowUp"]), play.steer([])
    assert [(play.tick(), play.action)[1] for _ in range(2)] == ["jump", "none"]


def test_the_real_game_starts_where_the_dream_does_and_follows_the_same_keys():
    play = Play(World.from_pretrained("racer"), open_footage("racer"), seed=3)
    start = play.picture.astype(int)
    play.steer(["ArrowLeft" if start[55, :32, 2].max() < 200 else "ArrowRight"])
    end = [play.tick() for _ in range(4)][-1].astype(int)
    assert (start[:, :64] == start[:, 64:]).all()
    assert abs(end[50:, :64] - end[50:, 64:]).mean() < abs(end - start)[50:].mean() / 2


@pytest.fixture
def dreamers():
    both = Dreamer(), Dreamer()
    yield both
    for dreamer in both:
        dreamer.wake().close()


def test_a_game_goes_on_in_another_process_and_after_its_own_was_killed(dreamers):
    world, footage = World.from_pretrained("racer"), open_footage("racer")
    here, apart, other = (Play(world, footage, seed=seed) for seed in (3, 3, 4))
    first, second = dreamers

    def gap(dreamer):
        return abs(apart.tick(dreamer).astype(int) - here.tick()).mean()

    for play in (here, apart):
        play.steer(["ArrowLeft"], temperature=0)
    assert max(gap(first) for _ in range(4)) < 1
    other.tick(first)
    assert max(gap(dreamer) for dreamer in (first, second, first)) < 2
    first.wake().close()
    assert gap(first) < 2


def test_a_worker_passes_back_results_and_names_its_own_death():
    with contextlib.closing(Worker()) as worker:
        assert worker.run(callable, stopped="gone") is True
        with pytest.raises(WorldletError, match="gone"):
            worker.run(sys.exit, stopped="gone")
        assert not worker.alive
