import numpy as np
import pytest
import torch

from benchmarks.search import drifts, retrieval
from datasets import open_footage
from datasets.catalog import BUILT_IN
from evaluation.drift import search_for
from models.embedding import Embedding
from training.augment import SPOILS
from training.distributed import Distributed
from training.embedding import Contrast, ContrastSettings, embedding_stage, jigsaw
from training.loop import Budget, fit
from utils.errors import WorldletError
from workflows.recipes import EMBEDDING_FOOTAGE


@pytest.mark.parametrize(("side", "tile"), [(9, 3), (10, 4), (11, 4)])
def test_a_jigsaw_pads_only_where_it_must_and_shuffles_each_picture_apart(side, tile):
    picture = torch.arange(side * side).float().view(1, 1, side, side)
    tiles = jigsaw(picture.expand(2, 3, -1, -1), np.random.default_rng(0))
    assert tiles.shape == (2, 9, 3, tile, tile) and not tiles[0].equal(tiles[1])
    assert tiles[0].unique().equal(picture.flatten())
    assert any(each[0].equal(picture[0, 0, :tile, tile : 2 * tile]) for each in tiles[1])


def test_the_keys_come_from_a_slow_copy_in_order_and_enter_the_queue():
    torch.manual_seed(0)
    clips = torch.randn(3, 2, 3, 64, 64)
    model = Contrast(Embedding(), ContrastSettings(queue=10, momentum=0.9, shuffle=True))
    old_queue, old_bias = model.queue, model.momentum_encoder.stem.bias.clone()
    model.embedding.stem.bias.data += 1
    model.loss(clips, clips[:1, 0], np.random.default_rng(0))
    assert torch.allclose(model.momentum_encoder.stem.bias, old_bias + 0.1, atol=1e-6)
    assert torch.allclose(model.queue[:6], model.momentum_encoder(clips.flatten(0, 1)), atol=1e-5)
    assert model.queue[6:].equal(old_queue[:4])


@pytest.mark.parametrize("options", [{}, {"jigsaw": True, "shuffle": True}])
def test_the_embedding_learns_in_the_one_loop(coinrun, tmp_path, options):
    torch.manual_seed(0)
    stage = embedding_stage(Embedding(), [coinrun], [1], ContrastSettings(12, queue=64, **options))
    history = fit(
        stage, Budget(100), Distributed(torch.device("cpu")), tmp_path / "checkpoint"
    ).history
    losses = [entry["within_batch"] for entry in history]
    assert np.mean(losses[-10:]) < 0.8 * np.mean(losses[:5])


def test_footage_too_short_for_pairs_says_what_would_do():
    with pytest.raises(WorldletError, match=r"too short for pairs 4 frames apart.*smaller gap"):
        embedding_stage(Embedding(), [open_footage("paddles", end=4)], [1], ContrastSettings())


@pytest.mark.parametrize("game", BUILT_IN)
def test_the_shipped_embedding_finds_a_frames_own_clip_more_often_than_pixels_do(game):
    footage = open_footage(game)
    ours, pixels = retrieval(footage, footage.held_out)
    trained_on = any(each.game == game for each in EMBEDDING_FOOTAGE)
    assert ours > max(pixels if trained_on else pixels - 0.03, 0.7)  # it may tie on a new game


def test_drift_rises_for_spoiled_dreams_and_not_for_real_footage():
    found = drifts("coinrun")
    assert all(found[how] > 1.15 * found["dream"] for how in SPOILS)
    assert found["real end"] == pytest.approx(found["real start"], rel=0.15)


def test_a_frame_finds_itself_unless_its_own_moment_is_skipped(coinrun):
    search = search_for(coinrun)
    own = search.indices[[30, 900]]
    assert search.nearest(coinrun[own]).distances.max() < 0.01
    assert np.abs(search.nearest(coinrun[own], own).indices - own).min() > 20
    assert search.indices.max() < coinrun.held_out.start
