import itertools

import numpy as np
import pytest

from utils.errors import WorldletError
from workflows.script import parse_script

ACTIONS = ["none", "left", "right", "right-jump", "look up"]


def first(count, text, seed=0):
    return list(itertools.islice(parse_script(text, ACTIONS, seed), count))


@pytest.mark.parametrize("seed", range(50))
def test_a_script_plays_its_runs_however_it_is_typed_then_holds_the_last(seed):
    rng = np.random.default_rng(seed)
    text, expected = "", []
    for _ in range(rng.integers(1, 6)):
        action, count = int(rng.integers(len(ACTIONS))), int(rng.integers(1, 12))
        name = rng.choice([ACTIONS[action], ACTIONS[action].upper(), str(action)])
        times = (
            ""
            if count == 1 and rng.random() < 0.5
            else f"{rng.choice(['*', ' * ', '×', ' × '])}{count}"
        )
        text += rng.choice(["", " "]) + name + times + rng.choice([",", " , ", ";", "\n", "\r\n"])
        expected += [action] * count
    assert first(len(expected) + 2, text) == expected + expected[-1:] * 2


@pytest.mark.parametrize("seed", range(20))
def test_any_text_is_played_or_refused_in_one_line(seed):
    rng = np.random.default_rng(seed)
    for _ in range(50):
        text = "".join(
            rng.choice(["left", "*", ",", "3", "0", " ", "-", "\n", "²", "<b>"], rng.integers(1, 6))
        )
        try:
            assert set(itertools.islice(parse_script(text, ACTIONS) or (), 9)) <= set(range(5))
        except WorldletError as error:
            assert "\n" not in str(error)


def test_random_is_seeded_empty_is_the_real_actions_and_a_huge_count_costs_nothing():
    assert first(40, " Random ") == first(40, "random") != first(40, "random", seed=1)
    assert parse_script(" ", ACTIONS) is None
    assert first(2, "left*999999999999") == [1, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("left, fly*2", "'fly'.*none, left"),
        ("left*0", r"'left\*0'"),
        ("left*-1", "-1"),
        ("left*", "left"),
        ("*3", "3"),
        (",", "no action"),
        (["left"], "text"),
    ],
)
def test_a_bad_script_is_quoted(text, cause):
    with pytest.raises(WorldletError, match=cause):
        parse_script(text, ACTIONS)


def test_an_action_whose_name_has_a_comma_can_be_named():
    script = parse_script("left, Left, fire*2; left", ["none", "left", "left, fire"])
    assert script.runs == ((1, 1), (2, 2), (1, 1))
