import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from models.gym import DreamEnv, DreamVectorEnv
from tests.rigs.app import ROOT
from tests.rigs.worlds import random_world, released_folder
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


def steps_until_truncated(env):
    env.reset(seed=0)
    return next(n for n in range(1, 600) if np.all(env.step(env.action_space.sample())[3]))


def test_gymnasiums_own_time_limit_holds_alone_and_in_a_batch():
    options = {"id": "worldlet/Dream-v0", "world": random_world((16, 16))}
    options["starts"] = np.zeros((1, 4, 16, 16, 3), np.uint8)
    assert gymnasium.make(**options).spec.max_episode_steps == 500
    assert steps_until_truncated(gymnasium.make(**options, max_episode_steps=510)) == 510
    assert steps_until_truncated(gymnasium.make(**options, max_steps=4)) == 4
    for limit in ("max_episode_steps", "max_steps"):
        assert steps_until_truncated(gymnasium.make_vec(**options, num_envs=2, **{limit: 5})) == 5
    with pytest.raises(WorldletError, match="max_episode_steps"):
        gymnasium.make(**options, max_steps=1000)


def test_a_batch_takes_a_seed_for_each_row():
    batch = DreamVectorEnv("paddles", 4)
    first, again, other = (batch.reset(seed=[1, 2, 3, n])[0] for n in (4, 4, 5))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_dreams_run_in_gymnasiums_workers_though_torch_has_threads():
    code = """if True:
        import gymnasium, torch, models.gym
        torch.set_num_threads(2)
        batch = gymnasium.make_vec("worldlet/Dream-v0", 2, "async", world="paddles")
        batch.reset(seed=0)
        print(batch.step([0, 1])[0].shape)
        batch.close()
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, timeout=120)
    assert done.stdout.strip() == b"(2, 64, 64, 3)", done.stderr
