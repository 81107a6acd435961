"""`record gym:ID`, for any pixels and any actions."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from datasets import open_footage
from datasets.simulators.gym import GymGame
from models import World
from models.actions import assign_keys
from training.data import reward_classes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def picture(time):
    frame = np.full((32, 32, 3), 40, np.uint8)
    frame[8:12, time % 28 :][:, :4] = 250
    return frame


OBSERVATIONS = {
    "plain": picture,
    "floats, channels first": lambda t: picture(t).transpose(2, 0, 1) / np.float32(255),
    "in a Dict": lambda t: {"depth": np.ones((32, 32)), "rgb": picture(t), "speed": np.ones(2)},
    "a grey stack": lambda t: np.stack([picture(max(0, t - n))[..., 0] for n in (3, 2, 1, 0)]),
    "codes": lambda t: picture(t) // 25,
    "numbers": lambda t: np.ones(4),
}


class Plain(gymnasium.Env):
    """It takes no render_mode."""

    observation_space = spaces.Box(0, 1)

    def __init__(self, seen="plain", space=None):
        self.observe, self.played = OBSERVATIONS[seen], []
        self.action_space = space or spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observe(0), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time, self.played = self.time + 1, np.ravel(action).tolist()
        return self.observe(self.time), 0.0, False, False, {}


class Rendering(Plain):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, seen, render_mode=None):
        super().__init__(seen)
        self.render_mode = render_mode

    def render(self):
        return picture(self.time)


for kind in (Plain, Rendering):
    gymnasium.register(f"{kind.__name__}-v0", kind, disable_env_checker=True)


@pytest.mark.parametrize("seen", OBSERVATIONS)
def test_the_pixels_are_found_however_they_are_laid_out(cli, tmp_path, seen):
    name = "gym:Rendering-v0" if seen in ("codes", "numbers") else "gym:Plain-v0"
    words = "--env", f"seen={seen}", "--frames", 9, "--size", 32, "--action-names", "x,y,z"
    assert cli("record", name, tmp_path / "a.h5", *words).code == 0
    footage = open_footage(tmp_path / "a.h5")
    assert np.array_equal(footage[:], [*map(picture, range(9))])
    assert footage.action_names == ("x", "y", "z")


def test_an_environment_without_pixels_says_so(cli, tmp_path):
    words = "record", "gym:Plain-v0", tmp_path / "a.h5", "--frames", 3, "--env"
    assert "gives no pixels" in cli(*words, "seen=numbers").refusal
    assert "all but black" in cli(*words, "seen=codes").out


@pytest.mark.parametrize(
    ("space", "count", "some"),
    [
        (spaces.Discrete(3, start=-1), 3, {"0": [-1], "2": [1]}),
        (spaces.MultiBinary(3), 8, {"none": [0, 0, 0], "left-up": [1, 0, 1]}),
        (spaces.MultiBinary(12), 13, {"right": [0, 1] + [0] * 10}),
        (spaces.MultiDiscrete([3, 2], start=[-1, 0]), 6, {"none": [0, 0], "left-up": [-1, 1]}),
        (
            spaces.Box(np.float32([-1, 0, 0]), np.float32([1, 1, np.inf])),
            12,
            {"none": [0, 0, 0], "left": [-1, 0, 0], "right-up": [1, 1, 0], "down": [0, 0, 1]},
        ),
    ],
)
def test_any_actions_become_named_choices_with_keys_of_their_own(space, count, some):
    game = GymGame("Plain-v0", 0, 32, {"space": space})
    game.reset()
    played = {
        name: (game.step(n), game._env.unwrapped.played)[1] for n, name in enumerate(game.actions)
    }
    assert len({*map(tuple, played.values())}) == count and some.items() <= played.items()
    assert len({*map(frozenset, assign_keys(game.actions).values())}) == count
    assert (f"as {count} choices" in game.note) != isinstance(space, spaces.Discrete)


def test_atari_shows_what_flickers_and_plays_the_key_that_is_stored():
    game = GymGame("ALE/Asteroids-v5", 0, 64)
    game.reset()
    frames = np.stack([game.step(0).frame for _ in range(40)])[20:, 8:]
    frames[:, 18:30, 26:40] = 0  # the ship
    assert (frames.max(axis=3) > 40).sum(axis=(1, 2)).min() > 50 and game.fps == 15
    assert game._env.unwrapped.ale.getFloat("repeat_action_probability") == 0


@pytest.mark.parametrize("words", ["LunarLander-v3", "CarRacing-v3 --env continuous=False"])
def test_box2ds_games_record_and_train(cli, narrow, tmp_path, words):
    name, *more = words.split()
    assert (
        cli("record", f"gym:{name}", tmp_path / "a.h5", "--frames", 250, "--size", 16, *more).code
        == 0
    )
    assert cli("train", tmp_path / "a.h5", "--out", tmp_path / "world", "--steps", 3).code == 0
    footage, world = open_footage(tmp_path / "a.h5"), World.from_pretrained(tmp_path / "world")
    assert world.keys["0"] == [] and world.keys["3"] == ["3"]
    assert min(world.rewards) == pytest.approx(footage.rewards[:220].min(), rel=0.2)


def test_a_rare_prize_among_many_small_rewards_keeps_its_size():
    rewards = np.r_[np.random.default_rng(0).normal(-1, 3, 30_000), [-100] * 300, 100, 100, 118]
    classes = reward_classes(rewards)
    assert len(classes) <= 16 and {-100, 100} <= {*classes} and abs(classes[0]) < 3
