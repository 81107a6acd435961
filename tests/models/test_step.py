"""The step of format 2: pure, batched, exportable."""

import functools
import json
import pickle

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F

from models import World
from models.config import WorldConfig
from models.dynamics import (
    BINS,
    KEEP,
    MOVE,
    State,
    Truth,
    _source_loss,
    advance,
    first_state,
    map_taps,
    read_map,
    scroll_map,
    shifted,
    step,
    write_map,
)
from models.export import INPUTS, FlatStep, example_inputs, export_onnx, export_program
from models.tokenizer import Tokenizer, TokenizerConfig, spectra, start_at_zero
from tests.rigs.devices import OneDevice
from tests.rigs.footage import scrolling
from tests.rigs.worlds import PARTS, random_world, released_folder
from training.settings import SIZES
from utils.errors import WorldletError
from utils.frames import psnr
from utils.pixels import to_bytes, to_floats

KEYS = [1, 2, 2, 0, 1, 1]


@pytest.fixture(scope="module", params=PARTS)
def world(request):
    return random_world(request.param)


def test_a_step_changes_nothing_that_it_is_given_and_keeps_every_shape(world):
    state, networks = world.start(world.starts).state, world.networks
    before = [part.clone() for part in state]
    noise = networks.dynamics.noise(np.random.default_rng(0), state, 1)
    with torch.inference_mode():
        once, twice = (
            step(networks.dynamics, networks.tokenizer, state, torch.arange(3), noise)
            for _ in range(2)
        )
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
    alone = State(*(part[1:2] for part in together))
    for keys in torch.tensor(KEYS).view(2, 3):
        noise = networks.dynamics.noise(np.random.default_rng(0), together, 0)
        together, frames, *_ = step(networks.dynamics, networks.tokenizer, together, keys, noise)
        alone, frame, *_ = step(networks.dynamics, networks.tokenizer, alone, keys[1:2], noise[1:2])
    assert psnr(to_bytes(frames[1:2]).numpy(), to_bytes(frame).numpy()) > 50


def test_a_rollout_of_a_batch_gives_each_row_its_own_keys():
    world = random_world("camera")
    together = world.rollout(world.starts, [KEYS[:2], KEYS[2:4], KEYS[4:]], temperature=0)
    assert psnr(together[1], world.rollout(world.starts[1], KEYS[2:4], temperature=0)) > 50


@pytest.mark.parametrize(
    ("chances", "shift"),
    [
        ({4: 0.75, 8: 0.25}, 5),
        ({0: 0.4, -4: 0.6}, -2),
        ({0: 0.6, -4: 0.4}, 0),
        ({0: 0.45, 28: 0.55}, 28),
    ],
)
def test_the_camera_blends_shifts_a_pixel_apart_and_chooses_between_others(chances, shift):
    world = random_world("camera")
    camera, logits = world.networks.dynamics.camera, torch.full((2, BINS), -30.0)
    for quarters, chance in chances.items():
        logits[:, BINS // 2 + quarters] = np.log(chance)
    start_at_zero(camera.head)
    camera.action_prior.weight.data[1] = logits.flatten()
    state = world.start(world.starts[0]).state
    with torch.inference_mode():
        assert camera.predict(state, torch.tensor([1])).tolist() == [[shift, shift]]


def test_of_two_good_sources_the_slightly_better_one_wins_clearly():
    errors, logits = torch.tensor([1, 0, 0.003]).view(1, 3, 1, 1), torch.zeros(1, 3, 1, 1)
    optimizer = torch.optim.Adam([logits.requires_grad_()], 0.3)
    for _ in range(100):
        optimizer.zero_grad()
        _source_loss(logits, errors).backward()
        optimizer.step()
    assert logits.flatten().softmax(dim=0)[MOVE] > 0.8


def test_any_multiple_of_the_patch_steps_on_any_device(world):
    frames, on_meta = np.stack(list(scrolling(4, 20, 36))), pickle.loads(pickle.dumps(world))
    on_meta.networks.to("meta")
    with OneDevice():
        assert on_meta.rollout(frames, [0, 1]).shape == (2, 20, 36, 3)


def test_a_world_comes_back_from_its_folder(world, tmp_path):
    world.save(tmp_path)
    again = World.from_pretrained(tmp_path)
    assert (again.config, again.format_version) == (world.config, 2)
    assert np.array_equal(*(w.rollout(w.starts[0], KEYS, seed=1) for w in (world, again)))


@pytest.mark.parametrize("kind", ["camera", "painter"])
def test_the_step_passes_torch_export(kind):
    world = random_world(kind)
    inputs = (*world.start(world.starts[0]).state, *example_inputs(world)[-2:])
    inputs = [part.contiguous() for part in inputs]
    with torch.no_grad():
        exported, plain = export_program(world).module()(*inputs), FlatStep(world)(*inputs)
    assert all(map(torch.allclose, exported, plain))


@pytest.mark.parametrize("name", ["paddles", "hindsight", "painter"])
def test_onnxruntime_gives_the_frames_that_torch_gives(name):
    world = random_world(name) if name in PARTS else World.from_pretrained(name)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(export_onnx(world), options)
    state, rng = world.start(world.starts[0]).state, np.random.default_rng(0)
    noise, frames = functools.partial(world.networks.dynamics.noise, rng, state), []
    for action in rng.integers(len(world.actions), size=16).repeat(4):
        inputs = *state, torch.tensor([action]), noise(world.config.temperature)
        with torch.inference_mode():
            *state, picture, reward, end = FlatStep(world)(*inputs)
        theirs = session.run(None, dict(zip(INPUTS, (t.numpy() for t in inputs), strict=True)))
        assert np.abs(theirs[-3].astype(int) - picture.numpy()).max() <= 1
        assert (theirs[-2], theirs[-1]) == (reward.numpy(), end.numpy())
        frames.append(picture.numpy())
    assert psnr(frames[0], frames[-1]) < 35


def test_scenery_that_scrolls_off_and_back_by_quarter_pixels_does_not_melt():
    dynamics = random_world().networks.dynamics
    first = to_floats(next(scrolling(1, 32, 32))[None])
    still = torch.zeros(1, 3, 2, dtype=torch.long)
    state = first_state(dynamics, first, first, still, first[:, None])
    scenery, position, frame = state.map_N4HW, state.position_N2, first
    for shift in torch.tensor([[[3, 1]]] * 16 + [[[-3, -1]]] * 16):
        scenery, position = scroll_map(scenery, position, shift, dynamics.config.margin)
        taps = map_taps(scenery, position, frame)
        frame, known = read_map(scenery, taps, shifted(frame, shift))
        scenery = write_map(scenery, taps, frame, known < 0, dynamics.clear(frame))
    assert np.array_equal(to_bytes(frame), to_bytes(first))


def test_the_hindsight_tells_a_hud_from_scenery_and_sways_the_compositor():
    world, frames = random_world("hindsight"), np.stack(list(scrolling(4, 32, 32)))
    frames[:, :6] = frames[0, :6]
    dream = world.start(frames)
    hindsight = dream.state.hindsight_N2HW
    kept, moved = hindsight[0, :, :, 8:-8]
    assert kept[:6].max() == 0 and moved[:6].mean() > 0.5
    assert moved[12:-6].mean() < kept[12:-6].mean() / 5
    misled = dream.fork()
    misled.state = misled.state._replace(hindsight_N2HW=hindsight.flip(1))
    assert not np.array_equal(dream.step(1), misled.step(1))
    assert torch.equal(dream.state.hindsight_N2HW, hindsight)


@pytest.mark.parametrize(("size", "millions"), [("small", 1), ("medium", 5), ("large", 25)])
def test_each_model_has_about_its_stated_size(size, millions):
    tokenizer, dynamics, _ = SIZES[size]
    with torch.device("meta"):
        world = World(WorldConfig(("none",), tokenizer=tokenizer, dynamics=dynamics))
    assert world.parameter_count == pytest.approx(millions * 1e6, rel=0.2)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"format_version": 3}, "format version 3"),
        ({"format_version": "2"}, "format_version"),
        ({"dynamics": {"width": 10**9}}, "dynamics.width"),
        ({"dynamics": {"width": "16"}}, "dynamics.width"),
        ({"dynamics": {"camera": "false"}}, "dynamics.camera"),
        ({"dynamics": {"camera": True}}, "dynamics.compositor"),
        ({"dynamics": {"painter": {}}}, "dynamics.camera"),
        ({"dynamics": {"painter": {"margin": 2}}}, "dynamics.painter.margin"),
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


def test_a_pixel_that_is_called_kept_is_as_it_was(world):
    if not world.config.dynamics.compositor:
        world = World.from_pretrained("paddles")
    dream = world.start(world.starts[0])
    assert dream.sources() is None
    before, after = dream.step(1), dream.step(2)
    kept, changed = dream.sources() == KEEP, np.abs(after.astype(int) - before).max(axis=-1) > 32
    assert kept.any() and changed.any() and (changed & kept).sum() <= 0.1 * changed.sum()


def test_training_learns_in_the_nearest_future_and_noise_draws_among_them():
    world = random_world("plain")
    networks, state = world.networks, world.start(world.starts[[0] * 40]).state
    state = State(*(part.clone() for part in state))
    given = networks.dynamics, networks.tokenizer, state, torch.ones(40).long(), state.position_N2
    noise = networks.dynamics.noise(np.random.default_rng(0), state, 10)
    drawn = advance(*given, noise)[1]
    assert set(drawn.future_N.tolist()) == {0, 1, 2}
    digits = drawn.digits_NLDHW.argmax(dim=1)
    each = [drawn.digits_NLDHW[drawn.future_N == k][:1].expand_as(noise) for k in range(3)]
    surprises = [F.cross_entropy(logits, digits, reduction="none") for logits in each]
    nearest = torch.stack(surprises).flatten(2).sum(dim=2).argmin(dim=0)
    assert len(nearest.unique()) > 1
    assert torch.equal(advance(*given, 0 * noise, Truth(digits, *[None] * 3))[1].future_N, nearest)


def test_the_search_follows_the_gradient_and_beats_the_encoders_second_try(coinrun):
    tokenizer = World.from_pretrained(released_folder("base")).networks.tokenizer
    pixels = to_floats(coinrun[::2500])
    values = tokenizer.encode(pixels).detach().requires_grad_()
    lost, slope = tokenizer._error_and_slope(values, pixels)
    (gradient,) = torch.autograd.grad(tokenizer.decoder(values), values, lost.detach())
    assert torch.allclose(slope, gradient, atol=1e-4)
    with torch.inference_mode():
        found, second = tokenizer.encode_by_search(pixels), tokenizer.encode_carefully(pixels)
        errors = [F.mse_loss(tokenizer.decode(each), pixels) for each in (found, second)]
    assert errors[0] < 0.9 * errors[1]
    assert torch.allclose(tokenizer.fsq.values(tokenizer.fsq.round(found)), found, atol=1e-5)
    assert found.abs().max() < 1.001


def test_spectra_tell_a_grain_from_a_plain_and_not_from_another_piece_of_it():
    grain, other = 0.1 * torch.randn(2, 1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    plain = torch.zeros_like(grain)
    assert F.mse_loss(other, grain) > 1.5 * F.mse_loss(plain, grain)
    found, lost = (F.mse_loss(spectra(each), spectra(grain)) for each in (other, plain))
    assert found < lost / 3


def test_the_texture_loss_prefers_a_blur_to_a_negative_with_the_right_spectra():
    pixels = to_floats(np.stack(list(scrolling(4, 32, 32))))
    tokenizer, losses = Tokenizer(TokenizerConfig(texture=True)), []
    for decoded in (F.avg_pool2d(pixels, 3, 1, 1), -pixels):
        tokenizer.decoder.forward = lambda _, decoded=decoded: decoded
        losses.append(tokenizer.loss(pixels)[0])
    assert losses[0] < losses[1]
