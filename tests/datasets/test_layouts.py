"""However a program deals steps into rows and lays out its pixels, each action stays with the
frame that it was taken from. A block goes left, stays or goes right, so the pixels tell.
"""

import numpy as np
import pytest

from datasets import FootageWarning, import_footage
from utils.errors import WorldletError

STEPS, EPISODES = 12, 3


def episode(number):
    """STEPS actions and rewards, and one frame more."""
    actions = np.r_[1 + number % 2, np.random.default_rng(number).integers(3, size=STEPS - 2), 2]
    frames = np.full((STEPS + 1, 32, 32, 3), 30 + 25 * number, np.uint8)
    for frame, x in zip(frames, 14 + np.r_[0, (actions - 1).cumsum()], strict=True):
        frame[12:16, x : x + 3] = 250
    return frames, actions, np.eye(STEPS)[[0, 4, -1]].sum(axis=0)


def rows(late=(), last_frame=True, one_hot=False):
    parts = []
    for frames, actions, rewards in map(episode, range(EPISODES)):
        steps = {"action": np.eye(3)[actions] if one_hot else actions, "reward": rewards}
        steps["done"] = np.arange(STEPS) == STEPS - 1
        for key, each in steps.items():
            steps[key] = np.insert(each, 0 if key in late else STEPS, 0, axis=0)
        steps |= {"image": frames, "is_first": np.arange(STEPS + 1) == 0}
        parts.append({key: each[: STEPS + last_frame] for key, each in steps.items()})
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def without(arrays, *keys):
    return {key: each for key, each in arrays.items() if key not in keys}


def as_rlds(arrays):
    return without(arrays, "image") | {"observation": arrays["image"], "is_last": arrays["done"]}


LED_TO = "action", "reward", "done"
FILES = {
    "same-step": without(rows(last_frame=False), "is_first"),
    "next-step": without(rows(), "is_first"),
    "rlds": as_rlds(rows(["done"])),
    "rlds, by its filler": rows(["done"]),
    "dreamer": rows(LED_TO),
    "dreamer, one-hot": rows(LED_TO, one_hot=True),
    "dreamer, by its blank rows": without(rows(LED_TO, one_hot=True), "is_first"),
    "dreamerv3": rows(["reward", "done"]),
}


def imported(folder, arrays, **options):
    np.savez(folder / "a.npz", **arrays)
    return import_footage(folder / "a.npz", folder / "a.h5", **options)


def assert_true_steps(footage, length):
    places = (footage[:][:, 12, :, 0] == 250).argmax(axis=1)
    within = np.arange(1, len(footage)) % length > 0
    assert footage.cuts == [length, 2 * length] and len(footage.action_names) == 3
    assert np.array_equal(footage.actions[within], np.diff(places)[within] + 1)
    assert np.flatnonzero(footage.rewards[:length]).tolist() == [0, 4, STEPS - 1]
    assert np.array_equal(footage.ends, ~within) and footage.actions[~within].tolist() == [2, 2]


@pytest.mark.parametrize("kind", FILES)
def test_each_layout_is_told_and_named(tmp_path, kind):
    footage, layout = imported(tmp_path, FILES[kind]), kind.partition(",")[0]
    assert_true_steps(footage, STEPS + (layout != "same-step"))
    assert (f"Read as {layout}:" in footage.facts.note) == (layout != "same-step")


def test_a_file_that_does_not_tell_is_refused_until_its_layout_is_named(cli, tmp_path):
    arrays = rows(LED_TO)
    arrays["action"][arrays["is_first"]] = 1
    with pytest.raises(WorldletError, match=r"--layout: same-step, if .*rlds, if .*dreamer, if"):
        imported(tmp_path, arrays)
    assert cli("import", tmp_path / "a.npz", tmp_path / "b.h5", "--layout", "dreamer").code == 0
    assert_true_steps(import_footage(tmp_path / "b.h5", tmp_path / "c.h5"), STEPS + 1)


@pytest.mark.parametrize("pattern", [[0, 0, 1, 2, 1, 1, 2, 2], [0, 1, 2]])
def test_keys_that_begin_unpressed_are_not_shifted(tmp_path, pattern):
    played = np.resize(pattern, STEPS + 1)
    keys = np.eye(3)[played][:, 1:]
    footage = imported(tmp_path, {"frames": episode(0)[0], "actions": keys}, action_names="a,b")
    assert footage.action_names == ("none", "a", "b") and np.array_equal(
        footage.actions, played[:-1]
    )


def test_an_episodes_end_stays_on_its_real_last_action(tmp_path):
    (folder := tmp_path / "play").mkdir()
    for number, (frames, actions, rewards) in enumerate(map(episode, range(EPISODES))):
        ends = np.arange(STEPS) == STEPS - 1
        np.savez(
            folder / f"{number}.npz", episode=number, obs=frames, act=actions, rew=rewards, end=ends
        )
    footage = import_footage(folder, tmp_path / "a.h5")
    assert footage.cuts == [STEPS, 2 * STEPS, 3 * STEPS] and footage.rewards.sum() == 9
    assert footage.actions[footage.ends].tolist() == [2] * 3 and footage.rewards[footage.ends].all()


def test_actions_may_begin_below_zero(tmp_path):
    frames, actions, _ = episode(0)
    for names, expected in ((None, ("-1", "0", "1")), ("a,b,c", ("a", "b", "c"))):
        footage = imported(tmp_path, {"obs": frames, "actions": actions - 1}, action_names=names)
        assert footage.action_names == expected and np.array_equal(footage.actions, actions)


STACKS = {
    "first": lambda stack: stack[..., 0],
    "last": lambda stack: np.moveaxis(stack[..., 0], 1, -1),
    "newest first": lambda stack: stack[:, ::-1, :, :, 0],
    "in colour": lambda stack: stack,
    "colours in a row": lambda stack: np.concatenate([*stack.swapaxes(0, 1)], axis=-1) / 255,
}


@pytest.mark.parametrize("depth", [2, 3, 4])
@pytest.mark.parametrize("kind", STACKS)
def test_of_a_stack_the_newest_frame_is_kept(tmp_path, kind, depth):
    frames = episode(0)[0]
    stack = frames[(np.arange(STEPS + 1)[:, None] + np.arange(1 - depth, 1)).clip(0)]
    assert np.array_equal(imported(tmp_path, {"obs": STACKS[kind](stack)})[:], frames)


def test_several_environments_side_by_side_are_no_stack(tmp_path):
    with pytest.raises(WorldletError, match="each environment's frames on their own"):
        imported(tmp_path, {"obs": np.stack([episode(0)[0], episode(1)[0]], axis=1)})


def test_a_grid_of_codes_is_called_black(tmp_path):
    with pytest.warns(FootageWarning, match="black"):
        imported(tmp_path, {"obs": episode(0)[0] // 25})
