import dataclasses
import itertools

import numpy as np
import pytest
import torch

from datasets import Footage, import_footage, write_footage
from evaluation.action_scores import agreement
from evaluation.evaluate import Effort, evaluate
from evaluation.heldout import recorded_actions, scoring_part
from models.motion import heading, measure_motion
from tests.rigs.devices import OneDevice
from tests.rigs.footage import scrolling
from tests.rigs.worlds import random_world
from training.actions import learn_codes
from training.data import Transitions, gather, join, load
from training.distributed import Distributed
from training.init import first_world
from training.loop import Budget, Stage, fit, on
from training.settings import Settings
from training.soap import Soap
from training.stages import (
    actions_stage,
    dynamics_stage,
    tokenizer_stage,
)
from utils.pixels import to_bytes
from workflows.record import record

CPU = Distributed(torch.device("cpu"))
pytestmark = pytest.mark.usefixtures("narrow")


def encoded_for(world, data):
    return join([load(world, data, *piece) for piece in data.pieces()], data, CPU.device)


@pytest.fixture(scope="module")
def encoded(tmp_path_factory, narrow):
    """Two footages of different sizes, an untrained world, and their transitions."""
    folder = tmp_path_factory.mktemp("encoded")
    footages = [
        import_footage("coinrun", folder / f"{size}.h5", size=size, end=600) for size in (16, 24)
    ]
    settings = Settings(ratios=(3, 1))
    data = gather(footages, settings, None)
    world = first_world(data, settings, None, "new")
    return world, data, encoded_for(world, data)


def every_stage(world, data, groups):
    return [
        tokenizer_stage(world, data, 8, 0),
        actions_stage(world, groups, 8, 200),
        dynamics_stage(world, groups, 8),
    ]


def first_batch(stage, rng, spent):
    return (next(stage.batches(0)) if stage.batches else {}) | stage.draw(rng, spent)


def test_transitions_are_true_training_clips_weighted_by_ratio(encoded):
    _, data, groups = encoded
    for steps, footage, ratio in zip(groups, data.footages, (3, 1), strict=True):
        at = steps.weights.nonzero()[:, 0]
        clips = steps.origins[at[:, None] + torch.arange(-4, 1), 1].numpy()
        assert clips.max() < footage.held_out.start and (np.diff(clips) == 1).all()
        assert not any(clip[0] < cut <= clip[-1] for clip in clips for cut in footage.cuts)
        assert np.array_equal(steps.frames[at], footage[clips[:, -1]])
        assert np.array_equal(steps.actions[at], footage.actions[clips[:, -2]])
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


def test_every_stage_lowers_its_loss(encoded, tmp_path):
    _, data, groups = encoded
    world = first_world(data, Settings(), None, "new")

    def loss_of(number):
        """Of a new stage: a run's own curve rises as its pool's dreams get longer."""
        stage, rng = every_stage(world, data, groups)[number], np.random.default_rng(0)
        with torch.no_grad():
            return np.mean([stage.loss(first_batch(stage, rng, 0))[0].item() for _ in range(8)])

    for number in range(3):
        before, stage = loss_of(number), every_stage(world, data, groups)[number]
        fit(stage, Budget(80), CPU, tmp_path / stage.name)
        assert loss_of(number) < before - 0.1 * abs(before), stage.name


def test_gradients_hold_no_denormals_and_the_callers_floats_keep_theirs(tmp_path):
    if not torch.set_flush_denormal(False):
        pytest.skip("this CPU cannot flush denormals")
    model, scales = torch.nn.Linear(2, 1, bias=False), torch.tensor([1e-30, 1e-10])

    def loss(*_):
        return (model.weight * scales).sum() * 1e-10, {}

    stage = Stage("tiny", model, loss)
    fit(stage, Budget(1), CPU, tmp_path / "checkpoint")
    assert (model.weight.grad > 0).tolist() == [[False, True]]
    assert (scales * 1e-10 > 0).all()


def test_every_stage_has_nearly_the_same_loss_in_bf16(encoded):
    for stage, twin in zip(every_stage(*encoded), every_stage(*encoded), strict=True):
        plain = stage.loss(first_batch(stage, np.random.default_rng(0), 0.5))[0]
        with torch.autocast("cpu", torch.bfloat16):
            rough = twin.loss(first_batch(twin, np.random.default_rng(0), 0.5))[0]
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
    for stage, spent in itertools.product(stages, (0, 1)):
        batch = on(torch.device("meta"), first_batch(stage, np.random.default_rng(0), spent))
        with OneDevice(may_read=False):
            stage.loss(batch)[0].backward()
        assert all(weight.grad is not None for weight in stage.model.parameters())  # DDP needs all


@pytest.mark.gpu
@pytest.mark.parametrize("number", range(3))
def test_a_replayed_stage_learns_what_the_plain_one_does(encoded, number, tmp_path):
    _, data, groups = encoded
    gpu, moves = Distributed(torch.device("cuda")), []
    groups = [Transitions(*(part.cuda() for part in steps)) for steps in groups]
    for replayable in (False, True):
        world = first_world(data, Settings(), None, "new")
        world.networks.cuda()
        stage = dataclasses.replace(every_stage(world, data, groups)[number], replayable=replayable)
        history = fit(stage, Budget(60), gpu, tmp_path / str(replayable)).history
        moves.append([entry["loss"] for entry in history])
    # Sums on a GPU come in no fixed order, so the two drift apart.
    assert moves[1][:12] == pytest.approx(moves[0][:12], rel=0.03)
    assert np.mean(moves[1][-30:]) == pytest.approx(np.mean(moves[0][-30:]), rel=0.15)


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


def test_soap_solves_a_problem_whose_inputs_differ_a_hundredfold_and_adam_does_not():
    generator = torch.manual_seed(0)
    turn = torch.linalg.qr(torch.randn(12, 12, generator=generator))[0]
    true, misses = 0.3 * torch.randn(5, 12, generator=generator), []
    for kind in (Soap, torch.optim.Adam):
        optimizer = kind([weight := torch.zeros(5, 12, requires_grad=True)], lr=0.01)
        for _ in range(1500):
            inputs = torch.randn(32, 12, generator=generator) * torch.logspace(0, -2, 12) @ turn
            optimizer.zero_grad()
            (inputs @ (weight - true).T).square().mean().backward()
            optimizer.step()
        misses.append((weight - true).norm().item())
    assert misses[0] < misses[1] / 3


def test_a_dream_of_the_pool_goes_on_from_its_own_last_frame(encoded):
    world, _, (steps, _) = encoded
    stage, rng = dynamics_stage(world, [steps], 8), np.random.default_rng(0)
    (pool,), went_on = stage.state, 0
    for _ in range(30):
        at, frames = pool.at_N.clone(), pool.frames_NTHW3.clone()
        stage.loss(stage.draw(rng, 1))
        rows = pool.at_N == at + 1
        assert torch.equal(pool.frames_NTHW3[rows, :-1], frames[rows, 1:])
        assert (steps.weights[at[rows]] > 0).all()
        went_on += rows.sum()
    assert went_on > 50


def test_some_new_dreams_inherit_the_faint_errors_of_what_stands_still():
    world, count, seen = random_world((16, 16)), 12, []
    frames, zeros = torch.full((count, 16, 16, 3), 100).byte(), torch.zeros(count).long()
    frames[-1, 0, 2] = 200  # a sprite, in the scene that the old dreams have come to
    weights, pairs = (torch.arange(count) == 4).float(), torch.zeros(count, 2).long()
    steps = Transitions(frames, zeros, zeros, zeros > 0, weights, pairs, pairs)
    world.networks.dynamics.register_forward_pre_hook(lambda _, given: seen.extend(given))
    stage = dynamics_stage(world, [steps], 8)
    (pool,), batch = stage.state, stage.draw(np.random.default_rng(0), 1)
    pool.at_N[:] = count
    pool.frames_NTHW3[:, -1, 0, :3] = torch.tensor([90, 180, 210]).byte()[:, None]
    stage.loss(batch | {"tints": 0 * batch["tints"]})
    expected = torch.full((8, 4, 16, 16, 3), 100).byte()
    expected[1::4, :, 0, 0] = 90
    assert torch.equal(to_bytes(seen[1].frames_NT3HW), expected)


def test_a_tap_between_two_frames_of_a_stride_is_trained_on_and_scored_with(tmp_path):
    keys = np.zeros(800, int)
    keys[5::8] = 1
    frames = np.stack(list(scrolling(800, 16, 16)))
    footage = write_footage(
        tmp_path / "a.h5", frames, fps=60, actions=keys, action_names=["none", "a"]
    )
    data = gather([footage], Settings(steps=3), None)
    world = first_world(data, Settings(), None, "")
    assert load(world, data, 0, range(0, 33, 4)).actions[1:].tolist() == [0, 1] * 4
    assert recorded_actions(world, footage, np.arange(0, 33, 4)).tolist() == [0, 1] * 4


def test_from_keeps_the_temperature_that_its_start_has(coinrun):
    start = random_world((64, 64))
    start.config = dataclasses.replace(start.config, temperature=0.6)
    world = first_world(gather([coinrun], Settings(), start), Settings(), start, "")
    assert world.config.temperature == 0.6


def test_a_crop_shows_what_changed_and_knows_where_it_lies(monkeypatch):
    world, count, seen = random_world((64, 48)), 12, []
    frames, zeros = torch.zeros(count, 64, 48, 3, dtype=torch.uint8), torch.zeros(count).long()
    frames[1::2, 56:60, 4:8] = 255
    weights, pairs = (torch.arange(count) > 3).float(), torch.zeros(count, 2).long()
    steps = Transitions(frames, zeros, zeros, zeros > 0, weights, pairs, pairs)
    world.networks.dynamics.register_forward_pre_hook(lambda _, given: seen.extend(given))
    stage = dynamics_stage(world, [steps], 8)
    stage.loss(stage.draw(np.random.default_rng(0), 0))
    _, state, _, _, truth, places = seen
    shown = (truth.frame_N3HW != state.frames_NT3HW[:, -1])[:, 0, 24:28, 4:8].flatten(1).all(dim=1)
    assert truth.frame_N3HW.shape == (24, 3, 32, 32) and shown.sum() >= 22
    assert (places[shown, -1, 0] == torch.tensor([1, -1])).all()


def test_a_camera_that_jumps_by_a_tile_is_learned(tmp_path, narrow):
    """The picture is noise, so the photometric loss alone has no slope to follow."""
    rng = np.random.default_rng(0)
    keys, strip = rng.integers(2, size=300), rng.integers(256, size=(32, 2200, 3), dtype=np.uint8)
    frames = np.stack([strip[:, x : x + 32] for x in np.r_[0, 7 * keys[:-1].cumsum()]])
    footage = write_footage(
        tmp_path / "a.h5", frames, fps=15, actions=keys, action_names=["none", "right"]
    )
    data = gather([footage], Settings(steps=3), None)
    world = first_world(data, Settings(), None, "")
    fit(
        dynamics_stage(world, encoded_for(world, data), 2),
        Budget(250),
        CPU,
        tmp_path / "checkpoint",
    )
    (dream := world.start(frames[-4:], past_actions=keys[-4:-1])).step("right", temperature=0)
    assert np.median(dream.flow(), axis=(0, 1)) == pytest.approx([-7, 0], abs=0.5)
