"""The step of a dream: pure, batched, exportable."""

import json
import math
import pickle

import numpy as np
import onnxruntime
import pytest
import torch

from models import World
from models.config import WorldConfig
from models.dynamics import (
    DEAD_FLOW,
    LEAST_NATS,
    PIXEL_NATS,
    Truth,
    compose,
    contrast,
    loss,
    pixel_nats,
    squared_error,
)
from models.export import FlatStep, example_inputs, export_onnx, state_names
from models.world import CHANCE, KEPT
from tests.rigs.devices import OneDevice
from tests.rigs.footage import scrolling
from tests.rigs.worlds import random_world, released_folder
from training.init import seeded_world
from training.settings import SIZES
from utils.errors import WorldletError
from utils.frames import psnr
from utils.pixels import to_bytes, to_floats

KEYS = [1, 2, 2, 0, 1, 1]


@pytest.fixture(scope="module", params=["new", "camera", "painter"])
def world(request):
    """Of today's format, and two of format 2."""
    new = request.param == "new"
    return random_world() if new else World.from_pretrained(released_folder(request.param, 2))


def test_a_step_changes_nothing_that_it_is_given_and_keeps_every_shape(world):
    state, networks = world.start(world.starts).state, world.networks
    before = [part.clone() for part in state]
    noise = networks.dynamics.noise(np.random.default_rng(0), state, 1)
    with torch.inference_mode():
        once, twice = (networks.step(state, torch.arange(3), noise) for _ in range(2))
    assert all(map(torch.equal, state, before))
    assert all(map(torch.equal, (*once[0], *once[1:]), (*twice[0], *twice[1:])))
    assert [(p.shape, p.dtype) for p in once[0]] == [(p.shape, p.dtype) for p in state]


def test_a_fork_and_a_pickled_dream_go_on_alike_and_leave_the_original_alone(world):
    dream = world.start(world.starts[0], seed=5)
    dream.step(1)
    fork, moved = dream.fork(), pickle.loads(pickle.dumps(dream))
    played = [[each.step(key) for key in KEYS] for each in (fork, dream, moved)]
    assert np.array_equal(played[0], played[1]) and np.array_equal(played[0], played[2])
    assert fork.world is world and not np.array_equal(played[0][0], played[0][-1])
    assert fork.reward in (0, 1, -0.5) and isinstance(fork.ended, bool)


def test_a_format_1_dream_forks_too_and_has_no_reward(format_1_world):
    dream = format_1_world.start(format_1_world.starts[0])
    fork = dream.fork()
    assert np.array_equal(*([each.step(key) for key in KEYS] for each in (fork, dream)))
    assert (dream.reward, dream.ended, format_1_world.format_version) == (0, False, 1)


@torch.inference_mode()
def test_the_dreams_of_a_batch_do_not_touch_each_other(world):
    together, networks = world.start(world.starts).state, world.networks
    alone = type(together)(*(part[1:2] for part in together))
    for keys in torch.tensor(KEYS).view(2, 3):
        noise = networks.dynamics.noise(np.random.default_rng(0), together, 0)
        together, frames, *_ = networks.step(together, keys, noise)
        alone, frame, *_ = networks.step(alone, keys[1:2], noise[1:2])
    assert psnr(to_bytes(frames[1:2]).numpy(), to_bytes(frame).numpy()) > 50


def test_a_rollout_of_a_batch_gives_each_row_its_own_keys():
    world = random_world()
    together = world.rollout(world.starts, [KEYS[:2], KEYS[2:4], KEYS[4:]], temperature=0)
    assert psnr(together[1], world.rollout(world.starts[1], KEYS[2:4], temperature=0)) > 50


def test_any_multiple_of_the_patch_steps_on_any_device(world):
    frames, on_meta = np.stack(list(scrolling(4, 20, 36))), pickle.loads(pickle.dumps(world))
    on_meta.networks.to("meta")
    with OneDevice():
        assert on_meta.rollout(frames, [0, 1]).shape == (2, 20, 36, 3)


def test_a_world_comes_back_from_its_folder(world, tmp_path):
    world.save(tmp_path)
    again = World.from_pretrained(tmp_path)
    assert (again.config, again.format_version) == (world.config, world.format_version)
    assert np.array_equal(*(w.rollout(w.starts[0], KEYS, seed=1) for w in (world, again)))


@pytest.mark.parametrize(("size", "millions"), [("small", 1), ("medium", 5), ("large", 25)])
def test_each_model_has_about_its_stated_size(size, millions):
    tokenizer, dynamics = SIZES[size]
    with torch.device("meta"):
        world = World(WorldConfig(("none",), tokenizer=tokenizer, dynamics=dynamics))
    assert world.parameter_count == pytest.approx(millions * 1e6, rel=0.2)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"format_version": 4}, "format version 4"),
        ({"format_version": "2"}, "format_version"),
        ({"dynamics": {"width": 10**9}}, "dynamics.width"),
        ({"dynamics": {"width": "16"}}, "dynamics.width"),
        ({"dynamics": {"ends": "false"}}, "dynamics.ends"),
        ({"dynamics": {"corse_width": 16}}, "'corse_width'.*coarse_width"),
        ({"dynamics": {"rewards": []}}, "dynamics.rewards"),
        ({"dynamics": {"width": 1024, "coarse_width": 1024, "blocks": 64}}, "do not fit"),
        ({"tokenizer": {"digits": 40, "levels": 8}}, "tokenizer.digits"),
        ({"frame_shapes": [[8, 8]]}, "frame_shapes"),
        ({"frame_shapes": [[64, 30]]}, "frame_shapes"),
        ({"temperature": float("nan")}, "temperature"),
        ({"actions": "left"}, "actions"),
        ({"codes": [[0, 0, 0]]}, "codes"),
        ({"starts": True}, "starts"),
    ],
)
def test_a_wrong_config_is_refused_in_one_line_that_names_the_field(tmp_path, change, field):
    (world := random_world()).save(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(world.config.to_json() | change))
    with pytest.raises(WorldletError, match=field) as refusal:
        World.from_pretrained(tmp_path)
    assert "\n" not in str(refusal.value)


def test_the_step_passes_torch_export(world):
    inputs = (*world.start(world.starts[0]).state, *example_inputs(world)[-2:])
    inputs = [part.contiguous() for part in inputs]
    with torch.no_grad():
        program = torch.export.export(FlatStep(world).eval(), example_inputs(world))
        exported, plain = program.module()(*inputs), FlatStep(world)(*inputs)
    assert all(map(torch.allclose, exported, plain))


@pytest.mark.parametrize("name", ["new", "odd", "paddles", "painter"])
def test_onnxruntime_gives_the_frames_that_torch_gives(name):
    shape = {"new": (32, 32), "odd": (20, 36)}.get(name)
    world = random_world(shape) if shape else World.from_pretrained(released_folder(name, 2))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(export_onnx(world), options)
    first, rng, frames = world.start(world.starts[0]).state, np.random.default_rng(0), []
    state, names = first, [*state_names(first), "action", "noise"]
    for action in rng.integers(len(world.actions), size=8).repeat(4):
        noise = world.networks.dynamics.noise(rng, first, world.config.temperature)
        inputs = *state, torch.tensor([action]), noise
        with torch.inference_mode():
            *state, picture, reward, end = FlatStep(world)(*inputs)
        theirs = session.run(None, dict(zip(names, (t.numpy() for t in inputs), strict=True)))
        assert np.abs(theirs[-3].astype(int) - picture.numpy()).max() <= 1
        assert (theirs[-2], theirs[-1]) == (reward.numpy(), end.numpy())
        frames.append(picture.numpy())
    assert psnr(frames[0], frames[-1]) < 35


def test_an_untrained_world_keeps_a_picture_exactly_for_ever():
    world, frames = seeded_world(random_world().config, 0), np.stack(list(scrolling(4, 20, 36)))
    assert np.array_equal(world.rollout(frames, [0] * 50)[-1], frames[-1])


def test_a_flow_moves_the_picture_and_the_dream_tells_which_way():
    world, frames = seeded_world(random_world().config, 0), np.stack(list(scrolling(4, 32, 32)))
    world.networks.dynamics.pan.bias.data[:] = torch.tensor([-2 - DEAD_FLOW, 0])
    dream = world.start(frames)
    assert dream.flow() is None and dream.sources() is None
    assert np.array_equal(dream.step(0)[:, 2:], frames[-1, :, :-2])
    assert np.allclose(dream.flow(), [2, 0], atol=1e-4)
    assert {world.source_names[n] for n in np.unique(dream.sources())} <= {"kept", "moved"}


def test_a_flow_and_paint_too_small_to_act_still_get_a_gradient():
    last = to_floats(next(scrolling(1, 8, 8))[None])
    flow, paint = (torch.full((1, 2, 2, n), 0.05, requires_grad=True) for n in (2, 80))
    frame = compose(last, flow, paint)
    squared_error(frame, last.roll(1, 3)).backward()
    assert torch.allclose(frame, last, atol=1e-5) and flow.grad.any() and paint.grad.any()


def test_chance_is_marked_only_where_a_code_was_drawn_and_a_kept_pixel_is_as_it_was():
    world = random_world()
    calm, wild = (world.start(world.starts[0]) for _ in range(2))
    calm.step(1, temperature=0)
    change = np.abs(wild.step(1, temperature=2) - world.starts[0, -1].astype(int)).max(axis=-1)
    assert CHANCE not in calm.sources() and CHANCE in wild.sources()
    assert change[wild.sources() == KEPT].max() <= 8 < change[wild.sources() != KEPT].min() + 1


def test_the_posterior_needs_no_code_for_a_right_guess_and_never_sees_past_an_end():
    world, action = random_world(), torch.ones(3).long()
    state, networks = world.start(world.starts).state, world.networks
    state = type(state)(*(part.clone() for part in state))
    noise = networks.dynamics.noise(np.random.default_rng(0), state, 1)
    given = networks.tokenizer.encode(state.frames_NT3HW[:, -1]), state, action, noise
    drawn = networks.dynamics(*given)
    frames = drawn.guess_N3HW.detach() * torch.tensor([1, -1, -1]).view(3, 1, 1, 1)
    truth = Truth(frames, action, torch.tensor([False, False, True]))
    told = networks.dynamics(*given, truth)
    assert not told.codes_NHW[0].any() and told.codes_NHW[1].any()
    assert torch.equal(told.codes_NHW[2], drawn.codes_NHW[2])
    terms = loss(told, truth, 1)
    assert [name for name, term in terms.items() if term[2] != 0] == ["outcome"]


def test_contrast_prefers_an_edge_a_pixel_off_to_a_blur_and_the_squared_error_does_not():
    true = torch.tensor([-1.0] * 5 + [1] * 11).expand(1, 3, 16, 16)
    off = torch.tensor([-1.0] * 6 + [1] * 10).expand(1, 3, 16, 16)
    blur = (true + off) / 2
    assert squared_error(blur, true) < squared_error(off, true)
    assert squared_error(contrast(off), contrast(true)) < squared_error(
        contrast(blur), contrast(true)
    )


def test_a_mask_beyond_1_erases_exactly_and_only_a_gradient_that_leads_back_reaches_it():
    last = torch.rand(1, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    paint = torch.zeros(1, 1, 1, 80)
    paint[..., 64:] = 3
    frame = compose(last, torch.zeros(1, 2, 1, 1), paint.requires_grad_())
    mean = last.mean(dim=(2, 3), keepdim=True)
    assert torch.allclose(frame, mean, atol=1e-6)
    for wanted, moves in ((last, True), (2 * mean - last, False)):
        (gradient,) = torch.autograd.grad((frame - wanted).square().sum(), paint, retain_graph=True)
        assert bool(gradient[..., 64:].any()) == moves


def test_a_faint_ball_in_a_still_court_costs_as_much_as_a_busy_games_step():
    still = torch.zeros(1, 3, 64, 64)
    ball, crowd = still.clone(), still.clone()
    ball[..., 9, 9:13], crowd[..., :8, :] = 1, 1
    assert pixel_nats(still, ball) * squared_error(still, ball) == pytest.approx(LEAST_NATS)
    assert pixel_nats(still, crowd) == PIXEL_NATS < pixel_nats(still, still) < math.inf


def test_a_dream_does_what_the_step_does_and_also_gives_the_mean_reward():
    world = random_world()
    head = world.networks.dynamics.outcome.head
    head.weight.data.zero_()
    head.bias.data[:] = torch.tensor([0, 1.2, -100])  # the end, the reward 1, and never -0.5
    dream, dynamics = world.start(world.starts[:2], seed=3), world.networks.dynamics
    noise = dynamics.noise(np.random.default_rng(3), dream.state, 1)
    with torch.inference_mode():
        state, _, reward, _ = world.networks.step(dream.state, torch.tensor([1, 2]), noise)
    dream.step([1, 2])
    assert dream.state[0].equal(state[0]) and dream.reward.tolist() == reward.tolist()
    assert ((dream.expected_rewards() > 0.01) & (dream.expected_rewards() < 0.99)).all()
