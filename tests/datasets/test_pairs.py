import numpy as np
import pytest
import torch
from PIL import Image

from datasets import Footage, FootageWarning
from datasets.cache import Facts, write_cache
from datasets.pairs import FramePairs
from utils.errors import WorldletError
from utils.pixels import to_bytes


def marked(path, count, cuts=()):
    """Red is the frame's number; green and blue are each pixel's row and column."""
    rows, columns = np.indices((32, 32)) * 8
    with write_cache(path, Facts(cuts=list(cuts))) as cache:
        for number in range(count):
            cache.add(np.dstack([0 * rows + number, rows, columns]).astype(np.uint8))
    return Footage(path)


def test_both_frames_get_the_same_view_and_a_gap_in_range_within_one_shot(tmp_path):
    pairs = FramePairs(marked(tmp_path / "a.h5", 200, cuts=[90]), pairs=300, gap=(4, 20), size=16)
    earlier, later = (to_bytes(frames).int() for frames in pairs[0])
    assert earlier.shape == (300, 16, 16, 3) and torch.equal(earlier[..., 1:], later[..., 1:])
    first, second = earlier[:, 0, 0, 0], later[:, 0, 0, 0]
    assert set((second - first).tolist()) == set(range(4, 21))
    assert torch.equal(first < 90, second < 90)
    heights, widths = (
        earlier[:, -1, 0, 1] - earlier[:, 0, 0, 1],
        earlier[:, 0, -1, 2] - earlier[:, 0, 0, 2],
    )
    areas = heights * widths.abs() / 240**2
    assert 0.45 < areas.min() < 0.6 and 0.9 < areas.max() < 1.05
    assert 0.4 < (widths < 0).float().mean() < 0.6


def test_pairs_in_a_row_can_share_a_shot(tmp_path):
    footage = marked(tmp_path / "a.h5", 200, cuts=[50, 100, 150])
    numbers = FramePairs(footage, pairs=62, per_shot=4, size=8).frames(0)[:, 0, 0, 0, 0]
    shots = numbers // 50
    assert np.array_equal(shots, shots[::4].repeat(4)[:62]) and set(shots) == {0, 1, 2, 3}
    assert len(set(numbers)) > 2 * len(numbers[::4])


def test_a_flat_channel_standardizes_to_zero(tmp_path):
    frames = FramePairs(marked(tmp_path / "a.h5", 30), standardize=True)[0][0]
    assert frames[:, 0].abs().max() < 1e-3
    assert frames[:, 1:].std(dim=(2, 3)).flatten().tolist() == pytest.approx([1] * 4, abs=0.01)


def test_short_videos_are_left_out_up_front_and_counted(tmp_path):
    for name, count in (("long", 12), ("short", 4)):
        (tmp_path / name).mkdir()
        for number in range(count):
            Image.new("RGB", (8, 8), (20 * number,) * 3).save(
                tmp_path / name / f"frame{number}.png"
            )
    with pytest.warns(FootageWarning, match="1 of 2 videos"):
        pairs = FramePairs(tmp_path, pairs=30)
    earlier, later = pairs[0]
    assert (len(pairs), pairs.left_out) == (1, 1) and (later > earlier).all()
    with pytest.raises(WorldletError, match="short is too short for pairs 4 frames apart"):
        FramePairs(tmp_path / "short")


@pytest.mark.parametrize("method", torch.multiprocessing.get_all_start_methods()[:2])
def test_workers_share_no_seed_and_see_each_new_epoch(tmp_path, method):
    pairs = FramePairs([marked(tmp_path / "a.h5", 200)] * 4)
    loader = pairs.loader(1, num_workers=2, multiprocessing_context=method, persistent_workers=True)
    drawn = [earlier.numpy().tobytes() for _ in range(2) for earlier, _ in loader]
    assert len(set(drawn)) == 8
    assert drawn[:4] == [earlier.numpy().tobytes() for earlier, _ in pairs.loader(1)]
