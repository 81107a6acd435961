import itertools

import numpy as np
import pytest
import torch

from datasets import Footage, import_footage
from evaluation.action_scores import agreement
from evaluation.evaluate import Effort, evaluate
from evaluation.heldout import scoring_part
from models.motion import heading, measure_motion
from tests.rigs.devices import OneDevice
from training.codes import learn_codes
from training.distributed import Team
from training.encode import encode_shots, token_folders
from training.loop import Budget, Stage, fit
from training.muon import orthogonalize
from training.outset import first_world, gather_material
from training.settings import Settings
from training.stages import actions_stage, dynamics_stage, tokenizer_stage

CPU = Team(torch.device("cpu"))


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    """Two footages of different sizes, an untrained world, and their token cache."""
    folder = tmp_path_factory.mktemp("encoded")
    footages = [
        import_footage("coinrun", folder / f"{size}.h5", size=size, end=600) for size in (16, 24)
    ]
    settings = Settings(ratios=(3, 1))
    material = gather_material(footages, settings, None)
    world = first_world(material, settings, None, "new")
    encode_shots(world, material, material.shots(), folder, CPU)
    return world, material, token_folders(folder, material)


def test_dynamics_batches_are_buckets_of_true_training_clips_mixed_by_ratio(encoded):
    world, material, folders = encoded
    sizes = []
    for batch in itertools.islice(dynamics_stage(world, material, CPU, folders).batches(0), 40):
        sizes.append(batch["frames"].shape[2])
        footage, indices = material.footages[sizes[-1] == 24], batch["frame_indices"].numpy()
        assert indices.max() < footage.held_out.start
        assert not any(clip[0] < cut <= clip[-1] for clip in indices for cut in footage.cuts)
        assert np.array_equal(batch["frames"], footage[indices])
        assert np.array_equal(batch["actions"], footage.actions[indices[:, :-1]])
        assert np.array_equal(batch["motions"][0], measure_motion(footage[indices[0]]))
        assert (
            batch["digits"][0].numpy() == world.encode_digits(footage[indices[0]])
        ).mean() > 0.999
    assert 27 <= sizes.count(16) <= 33


def test_every_stage_lowers_its_loss(encoded, tmp_path):
    _, material, folders = encoded
    world = first_world(material, Settings(), None, "new")
    stages = [make(world, material, CPU, folders) for make in (actions_stage, dynamics_stage)]
    for stage in (*stages, tokenizer_stage(world, material, CPU)):
        losses = [
            entry["loss"] for entry in fit(stage, Budget(30), CPU, tmp_path / stage.name).history
        ]
        assert np.mean(losses[-5:]) < np.mean(losses[:5]) - 0.2


def test_gradients_hold_no_denormals_and_the_callers_floats_keep_theirs(tmp_path):
    if not torch.set_flush_denormal(False):
        pytest.skip("this CPU cannot flush denormals")
    model, scales = torch.nn.Linear(2, 1, bias=False), torch.tensor([1e-30, 1e-10])

    def loss(batch, rng):
        return (model.weight * scales).sum() * 1e-10, {}

    stage = Stage("tiny", model, loss, lambda start: itertools.repeat({}))
    fit(stage, Budget(1), CPU, tmp_path / "checkpoint")
    assert (model.weight.grad > 0).tolist() == [[False, True]]
    assert (scales * 1e-10 > 0).all()


def test_every_stage_has_nearly_the_same_loss_in_bf16(encoded):
    world, material, folders = encoded
    stages = [make(world, material, CPU, folders) for make in (actions_stage, dynamics_stage)]
    for stage in (*stages, tokenizer_stage(world, material, CPU)):
        batch = next(stage.batches(0))
        plain = stage.loss(batch, np.random.default_rng(0))[0]
        with torch.autocast("cpu", torch.bfloat16):
            rough = stage.loss(batch, np.random.default_rng(0))[0]
        rough.backward()
        assert rough.item() == pytest.approx(plain.item(), rel=0.03)


def test_no_stage_makes_a_tensor_on_the_wrong_device(encoded):
    _, material, folders = encoded
    world = first_world(material, Settings(labels=False), None, "new")
    stages = [make(world, material, CPU, folders) for make in (actions_stage, dynamics_stage)]
    world.networks.to("meta")
    for stage in (*stages, tokenizer_stage(world, material, CPU)):
        batch = {name: part.to("meta") for name, part in next(stage.batches(0)).items()}
        with OneDevice():
            stage.loss(batch, np.random.default_rng(0))[0].backward()
        assert all(weight.grad is not None for weight in stage.model.parameters())  # DDP needs all


def test_a_world_is_never_scored_on_frames_that_it_trained_on(encoded, base_world):
    world, material, _ = encoded
    renamed = Footage(material.footages[0].path, name="renamed.h5")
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
    sizes = left.T @ orthogonalize(matrix) @ right.T
    assert (sizes - torch.eye(16)).abs().max() < 0.35
