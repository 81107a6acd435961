import re

import numpy as np
import pytest
import torch
from PIL import Image

from datasets import Footage
from datasets.cache import Facts, write_cache
from datasets.clips import Clips
from datasets.data_utils import (
    load_data_and_data_loaders,
    readable_timestamp,
    visualize_reconstruction,
)
from datasets.footage import stride_for
from tests.rigs.footage import numbered, numbers_of, write_tinyworlds
from utils.errors import WorldletError
from utils.pixels import to_bytes


def counting(path, count, **facts):
    with write_cache(path, Facts(**facts)) as cache:
        for frame in numbered(count, 4):
            cache.add(frame)
    return Footage(path)


def numbers(clips):
    return numbers_of(to_bytes(clips).numpy()).tolist()


@pytest.mark.parametrize(
    ("source", "fps", "stride"),
    [(60, 15, 4), (29.97, 15, 2), (20, 15, 1), (15, 60, 1), (50, 50 / 3, 3)],
)
def test_the_stride_follows_the_footages_own_rate(source, fps, stride):
    assert stride_for(source, fps) == stride


@pytest.mark.parametrize("seed", range(40))
def test_clips_are_exactly_those_that_fit_their_part_and_cross_no_cut(tmp_path, seed):
    rng = np.random.default_rng(seed)
    count, length, stride, skip = (
        int(rng.integers(*r)) for r in ((20, 300), (1, 5), (1, 4), (0, 10))
    )
    cuts = sorted(set(rng.integers(1, count, rng.integers(4)).tolist()))
    footage = counting(tmp_path / "a.h5", count, cuts=cuts)
    middle = count - (count - skip) // 10
    for split, first, stop in (
        ("train", skip, middle),
        ("validation", middle, count),
        ("all", skip, count),
    ):
        runs = (list(range(at, at + length * stride, stride)) for at in range(first, stop))
        expected = [
            r for r in runs if r[-1] < stop and not any(r[0] < cut <= r[-1] for cut in cuts)
        ]
        if expected:
            clips = Clips(footage, length, split=split, stride=stride, skip=skip)
            assert [numbers(clip) for clip, _ in clips] == expected
        else:
            with pytest.raises(WorldletError, match=r"a\.h5 is too short"):
                Clips(footage, length, split=split, stride=stride, skip=skip)


def test_shares_pauses_and_a_transform_apply(tmp_path):
    footage = counting(tmp_path / "a.h5", 100, frozen=[(10, 80)])
    assert Clips(footage, 1, split="all", share=0.2).starts.tolist() == list(range(20))
    assert Clips(footage, 1, split="all", start_share=0.04).starts.tolist() == [0, 25, 50, 75]
    assert Clips(footage, 1, moving=True).starts.tolist() == [*range(10), *range(80, 90)]
    clip, label = Clips(footage, 3, stride=2, transform=lambda frame: frame[0, 0, 1])[5]
    assert (clip.tolist(), label) == ([5, 7, 9], 0)


@pytest.fixture
def sonic_in_data(tmp_path, monkeypatch, hub):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    write_tinyworlds(tmp_path / "data" / "sonic_frames.h5", numbered(600))
    yield
    assert not hub.sent


def test_tinyworlds_call_splits_orders_and_measures(sonic_in_data):
    train, valid, train_loader, valid_loader, variance = load_data_and_data_loaders(
        "SONIC", 8, num_frames=2
    )
    assert (len(train), len(valid)) == (450 - 4, 50 - 4)
    clip, label = train[0]
    assert (numbers(clip), clip.dtype, clip.is_contiguous(), label) == (
        [100, 104],
        torch.float32,
        True,
        0,
    )
    assert [n for clips, _ in valid_loader for n, _ in numbers(clips)] == list(range(550, 596))
    first, second = ([numbers(clips) for clips, _ in train_loader] for _ in range(2))
    assert first != second and {len(batch) for batch in first} == {8}
    assert variance == pytest.approx((numbered(600)[100:550] / 127.5 - 1).var())
    half = load_data_and_data_loaders("sonic", 8, num_frames=2, fps=30, preload_ratio=0.5)[1]
    assert numbers(half[-1][0]) == [347, 349]


def test_ranks_get_disjoint_and_equally_many_clips(sonic_in_data):
    loaders = [load_data_and_data_loaders("sonic", 4, 1, True, rank, 4)[2] for rank in range(4)]
    seen = [{n for clips, _ in loader for (n,) in numbers(clips)} for loader in loaders]
    assert [len(each) for each in seen] == [112] * 4 and len(set().union(*seen)) == 448


@pytest.mark.parametrize("method", torch.multiprocessing.get_all_start_methods()[:2])
def test_workers_give_what_the_main_process_does(sonic_in_data, method):
    plain = [numbers(clips) for clips, _ in load_data_and_data_loaders("sonic", 16, 3)[2]]
    loader = load_data_and_data_loaders(
        "sonic", 16, 3, num_workers=2, multiprocessing_context=method
    )[2]
    assert [numbers(clips) for clips, _ in loader] == plain


@pytest.mark.parametrize(
    ("shape", "rows", "columns"), [((6, 3, 3, 40, 40), 4, 3), ((2, 3, 40, 40), 2, 1)]
)
def test_both_halves_of_the_picture_share_one_scale(tmp_path, shape, rows, columns):
    visualize_reconstruction(torch.ones(shape), torch.full(shape, -0.5), tmp_path / "new" / "a.png")
    picture = np.asarray(Image.open(tmp_path / "new" / "a.png"))
    left, right = np.array_split(picture, 2, axis=1)
    assert (
        (left == 255).all(axis=-1).sum()
        == (right == 64).all(axis=-1).sum()
        == rows * columns * 1600
    )


def test_a_timestamp_is_safe_in_a_file_name():
    assert re.fullmatch(r"\d{4}(_\d\d){5}", readable_timestamp())
