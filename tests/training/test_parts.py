import dataclasses
import math

import numpy as np
import pytest
import torch

from datasets import Footage, import_footage, open_footage
from evaluation.action_scores import agreement
from evaluation.evaluate import Effort, evaluate
from evaluation.heldout import scoring_part
from models import World
from models.motion import heading, measure_motion
from tests.rigs.devices import OneDevice
from training.actions import learn_codes
from training.data import encode, gather, join
from training.distributed import Distributed
from training.init import first_world
from training.loop import Budget, Stage, fit, orthogonalize
from training.settings import Settings
from training.stages import (
    actions_stage,
    dynamics_stage,
    most_camera_steps,
    same_things,
    tokenizer_stage,
)
from workflows.record import record

CPU = Distributed(torch.device("cpu"))
pytestmark = pytest.mark.usefixtures("narrow")


def encoded_for(world, data):
    return join([encode(world, data, *piece) for piece in data.pieces()], data, CPU.device)


@pytest.fixture(scope="module")
def encoded(tmp_path_factory, narrow):
    """Two footages of different sizes, an untrained world, and their transitions."""
    folder = tmp_path_factory.mktemp("encoded")
    footages = [
        import_footage("coinrun", folder / f"{size}.h5", size=size, end=600) for size in (16, 24)
    ]
    settings = Settings(ratios=(3, 1))
    data = dataclasses.replace(gather(footages, settings, None), camera=True)
    world = first_world(data, settings, None, "new")
    return world, data, encoded_for(world, data)


def every_stage(world, data, groups):
    stages = [make(world, groups, 8) for make in (actions_stage, dynamics_stage)]
    textured = first_world(data, Settings(texture=True), None, "textured")
    textured.networks.to(world.device)
    return [*stages, *(tokenizer_stage(each, data, 8, 0) for each in (world, textured))]


def first_batch(stage):
    return next(stage.batches(0)) if stage.batches else {}


def test_transitions_are_true_training_clips_weighted_by_ratio(encoded):
    world, data, groups = encoded
    for steps, footage, ratio in zip(groups, data.footages, (3, 1), strict=True):
        at = steps.weights.nonzero()[:, 0]
        clips = steps.origins[at[:, None] + torch.arange(-4, 1), 1].numpy()
        assert clips.max() < footage.held_out.start and (np.diff(clips) == 1).all()
        assert not any(clip[0] < cut <= clip[-1] for clip in clips for cut in footage.cuts)
        assert np.array_equal(steps.frames[at], footage[clips[:, -1]])
        assert np.array_equal(steps.actions[at], footage.actions[clips[:, -2]])
        assert np.array_equal(steps.motions[at[0]], measure_motion(footage[clips[0]])[-1])
        assert (
            steps.digits[at].numpy() == world.encode_digits(footage[clips[:, -1]])
        ).mean() > 0.999
        assert steps.weights.sum().item() == pytest.approx(ratio, rel=1e-3)


def test_recorded_rewards_reach_the_steps_that_earned_them(tmp_path):
    record("paddles", tmp_path / "a.h5", frames=700, driver="scripted")
    footage = Footage(tmp_path / "a.h5")
    assert footage.cuts == [500] and not footage.ends.any()  # giving up is no end of the game
    data = gather([footage], Settings(steps=3), None)
    world = first_world(data, Settings(), None, "")
    (steps,), rewards = encoded_for(world, data), np.array(world.config.dynamics.rewards)
    at = steps.weights.nonzero()[:, 0]
    assert {0, 0.25, -1} <= set(rewards) and not world.config.dynamics.ends
    assert np.array_equal(rewards[steps.rewards[at]], footage.rewards[steps.origins[at, 1] - 1])


def test_every_stage_lowers_its_loss_and_the_dynamics_meets_its_own_dreams(encoded, tmp_path):
    _, data, groups = encoded
    for stage in every_stage(first_world(data, Settings(), None, "new"), data, groups):
        history = fit(stage, Budget(80), CPU, tmp_path / stage.name).history
        losses = [entry["loss"] for entry in history]
        assert np.mean(losses[-20:]) < np.mean(losses[:20]) - 0.1, stage.name
        if stage.name == "dynamics":
            assert np.mean([entry["own_context"] for entry in history[40:]]) > 0.3


def test_gradients_hold_no_denormals_and_the_callers_floats_keep_theirs(tmp_path):
    if not torch.set_flush_denormal(False):
        pytest.skip("this CPU cannot flush denormals")
    model, scales = torch.nn.Linear(2, 1, bias=False), torch.tensor([1e-30, 1e-10])

    def loss(batch, rng):
        return (model.weight * scales).sum() * 1e-10, {}

    stage = Stage("tiny", model, [], loss)
    fit(stage, Budget(1), CPU, tmp_path / "checkpoint")
    assert (model.weight.grad > 0).tolist() == [[False, True]]
    assert (scales * 1e-10 > 0).all()


def test_every_stage_has_nearly_the_same_loss_in_bf16(encoded):
    for stage, twin in zip(every_stage(*encoded), every_stage(*encoded), strict=True):
        plain = stage.loss(first_batch(stage), np.random.default_rng(0))[0]
        with torch.autocast("cpu", torch.bfloat16):
            rough = twin.loss(first_batch(twin), np.random.default_rng(0))[0]
        rough.backward()
        assert rough.item() == pytest.approx(plain.item(), rel=0.03)


def test_no_stage_makes_a_tensor_on_the_wrong_device_or_waits_for_one(encoded):
    """The meta device has no values, so reading one raises."""
    _, data, groups = encoded
    world = first_world(data, Settings(), None, "new")
    world.networks.to("meta")
    with OneDevice():
        groups = [type(steps)(*(part.to("meta") for part in steps)) for steps in groups]
        stages = every_stage(world, data, groups)
    for stage in stages:
        batch = {name: part.to("meta") for name, part in first_batch(stage).items()}
        with OneDevice(may_read=False):
            stage.loss(batch, np.random.default_rng(0))[0].backward()
        assert all(weight.grad is not None for weight in stage.model.parameters())  # DDP needs all


def test_a_world_is_never_scored_on_frames_that_it_trained_on(encoded, base_world):
    world, data, _ = encoded
    renamed = Footage(data.footages[0].path, name="renamed.h5")
    assert scoring_part(world, renamed) == range(540, 600)
    assert scoring_part(base_world, renamed) == range(600)
    assert evaluate(world, renamed, Effort(4, 0))["frames"] == [540, 600]


def test_codes_learned_from_coinrun_are_named_after_the_keys_that_cause_them(coinrun):
    motions = measure_motion(coinrun[:2000])
    codes = learn_codes(motions)
    assert {"none", "left", "right", "up", "down"} <= codes.keys()
    for name, (x, y, _) in codes.items():
        assert all(
            way > 0
            for word, way in (("right", x), ("left", -x), ("down", y), ("up", -y))
            if word in name
        )
    keys = np.array(coinrun.action_names)[coinrun.actions[:1999]]
    right, left = (heading(motions)[keys == key, 0].mean() for key in ("right", "left"))
    assert right > 0 > left


def test_a_sprite_gets_the_plain_arrows_where_the_camera_stands_still():
    motions = np.repeat(
        [[0, 0, 0], [4, 0, 0], [20, 1, 0], [0, -6, 0], [8, 0, 1], [-9, 9, 0]],
        [300, 200, 200, 200, 95, 5],
        axis=0,
    )
    assert learn_codes(motions) == {
        "none": (0, 0, 0),
        "right": (1, 0, 0),
        "right-fast": (5, 0.25, 0),
        "scroll-left": (-2, 0, 1),
        "up": (0, -1.5, 0),
    }
    assert learn_codes(motions[:300]) == {"none": (0, 0, 0)}


def test_agreement_ignores_names_and_is_zero_for_unrelated_codes():
    keys = np.array([0, 0, 1, 1])
    assert agreement(np.array([5, 5, 2, 2]), keys) == pytest.approx({"nmi": 1, "accuracy": 1})
    assert agreement(np.array([0, 1, 0, 1]), keys) == pytest.approx({"nmi": 0, "accuracy": 0.5})
    assert agreement(np.arange(4), keys)["nmi"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("shape", [(16, 90), (90, 16)])
def test_muon_keeps_an_updates_directions_and_evens_out_their_sizes(shape):
    matrix = torch.randn(shape, generator=torch.manual_seed(0)) * torch.linspace(0.1, 3, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    sizes = left.T @ orthogonalize(matrix[None])[0] @ right.T
    assert (sizes - torch.eye(16)).abs().max() < 0.35


def test_a_coin_in_another_lane_is_another_thing_and_a_dim_or_nudged_one_is_not():
    real = torch.full((1, 3, 32, 32), -0.5)
    real[..., 8:13, 8:13] = 0.5
    dreams = torch.cat([real.roll(12, 3), real.roll(1, 3), 0.7 * real])
    dreams[1] = (dreams[1] + real[0]) / 2
    assert same_things(dreams, real).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("game", "start", "minutes", "keeps"),
    [
        ("coinrun", "base-2", 1, True),
        ("coinrun", "base-2", 5, False),
        ("coinrun", "base", 1, False),
        ("paddles", "base-2", 1, False),
    ],
)
def test_a_brief_run_on_a_scrolling_game_keeps_the_speeds_that_its_camera_knows(
    game, start, minutes, keeps
):
    settings, world = Settings(minutes, start=start, labels=False), World.from_pretrained(start)
    data = gather([open_footage(game, end=300)], settings, world)
    assert ("right-slower" in data.codes) == keeps


def test_only_an_inherited_camera_stops_after_a_few_epochs(encoded, tmp_path):
    world, _, groups = encoded
    assert most_camera_steps(world, groups) == math.inf
    start, settings = World.from_pretrained("base-2"), Settings(1, start="base-2", labels=False)
    data = gather([open_footage("coinrun", end=150)], settings, start)
    world = first_world(data, settings, start, "adapted")
    most = most_camera_steps(world, groups := encoded_for(world, data))
    budget = Budget(seconds=600, most_steps=most)
    progress = fit(actions_stage(world, groups, 4), budget, CPU, tmp_path / "actions")
    assert progress.step == math.ceil(most) < 30
