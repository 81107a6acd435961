import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from models.gym import DreamEnv, DreamVectorEnv
from tests.rigs.worlds import released_folder
from utils.errors import WorldletError


@pytest.mark.parametrize("world", ["paddles", "racer", released_folder("racer")])
def test_gymnasiums_own_check_passes(world):
    check_env(gymnasium.make("worldlet/Dream-v0", world=world, render_mode="rgb_array").unwrapped)


def test_starts_vary_a_seed_repeats_and_points_are_dreamed():
    env = DreamEnv("paddles", max_steps=150)

    def episode(seed):
        first, _ = env.reset(seed=seed)
        return first, [env.step(1)[1:4] for _ in range(150)]

    (first, steps), (again, repeated) = episode(3), episode(3)
    assert np.array_equal(first, again) and steps == repeated
    assert any(reward < 0 for reward, _, _ in steps)  # a paddle that stays at the top misses
    assert [truncated for _, _, truncated in steps] == [False] * 149 + [True]
    assert len({env.reset(seed=seed)[0].tobytes() for seed in range(8)}) > 2


def test_one_row_begins_anew_and_the_others_go_on():
    envs = [DreamVectorEnv("paddles", 3, temperature=0) for _ in range(2)]
    for env in envs:
        env.reset(seed=0)
        for _ in range(5):
            env.step([0, 1, 2])
    frames, _ = envs[0].reset(options={"reset_mask": np.array([False, True, False])})
    assert any(np.array_equal(frames[1], clip[-1]) for clip in envs[0].world.starts)
    reset, plain = (env.step([0, 1, 2])[0] for env in envs)
    assert [np.array_equal(*pair) for pair in zip(reset, plain, strict=True)] == [True, False, True]


@pytest.mark.parametrize(
    "call",
    [
        lambda: DreamVectorEnv("paddles", 0),
        lambda: DreamEnv("nowhere"),
        lambda: DreamEnv(render_mode="human"),
        lambda: DreamEnv().step(0),
        lambda: ((env := DreamEnv()).reset(), env.step(9)),
    ],
)
def test_a_wrong_argument_raises_our_error(call):
    with pytest.raises(WorldletError):
        call()
