import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from datasets.sampler import BucketSampler
from datasets.tokens import INDEX, Shot, TokenFolder, write_shot
from datasets.windows import SideBySide, Windows, collate
from utils.errors import WorldletError


def folder_of(path, lengths, side=2):
    """Frame t of shot s carries the number 1000·s + t + 1."""
    for shot, length in enumerate(lengths):
        numbers = 1000 * shot + np.arange(1, length + 1)
        write_shot(
            path,
            f"shot_{shot}",
            {"digits": np.ones((length, 1, side, side), np.uint8), "n": numbers},
        )
    return TokenFolder(path)


def test_the_index_knows_sizes_and_follows_the_files(tmp_path):
    assert folder_of(tmp_path, [5]).shots == [Shot("shot_0_5x2x2.safetensors", 5, 2, 2)]
    written = (tmp_path / INDEX).stat().st_ino
    assert TokenFolder(tmp_path).shots and (tmp_path / INDEX).stat().st_ino == written
    (tmp_path / "shot_0_5x2x2.safetensors").unlink()
    assert [shot.frames for shot in folder_of(tmp_path, [7, 9]).shots] == [7, 9]
    (tmp_path / INDEX).write_text("[[1]]")
    assert len(TokenFolder(tmp_path).shots) == 2


def test_a_damaged_file_fails_at_once_by_name(tmp_path):
    folder = folder_of(tmp_path, [50])
    path = tmp_path / folder.shots[0].file
    path.write_bytes(path.read_bytes()[:-1] + b"\7")
    with pytest.raises(WorldletError, match=r"shot_0.* is damaged: its checksum"):
        folder.verify(folder.shots[0])
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(WorldletError, match=r"shot_0.* is damaged"):
        Windows([folder], length=2)[0, 0]


def test_history_comes_in_tiers_padded_with_zeros_beside_an_anchor(tmp_path):
    windows = Windows(
        [folder_of(tmp_path, [30, 2])], length=3, history=(16, 2, 1), anchor=True, second=True
    )
    samples = [windows[epoch, index] for epoch in range(20) for index in range(len(windows))]
    assert {sample["start"] for sample in samples} == set(range(28))
    assert sum(sample["start"] != sample["second"]["start"] for sample in samples) > 150
    for sample in (*samples, *(sample["second"] for sample in samples)):
        start, parts = (
            sample["start"],
            [sample[p]["n"] for p in ("history_0", "history_1", "history_2", "target")],
        )
        assert [len(part) for part in parts] == [16, 2, 1, 3]
        assert np.concatenate(parts).tolist() == np.arange(start - 18, start + 4).clip(0).tolist()
        assert sample["anchor"]["n"].tolist() == [int(start > 0)]


def test_draws_depend_on_seed_epoch_and_index_alone(tmp_path):
    folder = folder_of(tmp_path, [4000])
    before = np.random.get_state()[1].copy(), torch.get_rng_state()

    def drawn(seed, epoch):
        windows = Windows([folder], length=200, seed=seed)
        return [windows[epoch, index]["start"] % 200 for index in range(12)]

    assert drawn(1, 1) == drawn(1, 1)
    runs = [drawn(seed, epoch) for seed in range(3) for epoch in range(3)]
    assert len({tuple(run[at : at + 4]) for run in runs for at in range(8)}) == 72
    assert np.array_equal(before[0], np.random.get_state()[1]) and before[1].equal(
        torch.get_rng_state()
    )


def test_a_shorter_stream_is_filled_up_and_batches_keep_one_shape(tmp_path):
    long = Windows(
        [folder_of(tmp_path / "a", [20]), folder_of(tmp_path / "b", [20], side=3)], length=1
    )
    short = Windows([folder_of(tmp_path / "c", [6])], length=1)
    both = SideBySide({"long": long, "short": short})
    sampler = BucketSampler(both.shapes, both.sources, 4)
    batches = list(DataLoader(both, batch_sampler=sampler, collate_fn=collate))
    assert Counter(batch["long"]["target"]["digits"].shape for batch in batches) == {
        (4, 1, 1, 2, 2): 5,
        (4, 1, 1, 3, 3): 5,
    }
    assert {n for batch in batches for n in batch["short"]["start"]} == set(range(6))


def test_persistent_workers_see_each_new_epoch(tmp_path):
    windows = Windows([folder_of(tmp_path, [400])], length=20)
    sampler = BucketSampler(windows.shapes, windows.sources, 4)
    loader = DataLoader(
        windows, batch_sampler=sampler, collate_fn=collate, num_workers=1, persistent_workers=True
    )
    first, second = ({start for batch in loader for start in batch["start"]} for _ in range(2))
    assert len(first) == len(second) == 20 and first != second


@pytest.mark.parametrize("seed", range(40))
def test_groups_get_disjoint_equally_many_batches_of_one_shape(seed):
    rng = np.random.default_rng(seed)
    groups, group_size, size = (int(n) for n in rng.integers(1, 5, 3))
    shapes = rng.integers(1, 3, (rng.integers(100, 200), 2))
    drop_last = bool(seed % 2)
    options = {
        "world_size": groups * group_size,
        "group_size": group_size,
        "drop_last": drop_last,
        "seed": seed,
    }
    ranks = [
        list(BucketSampler(shapes, 0 * shapes[:, 0], size, rank=rank, **options))
        for rank in range(groups * group_size)
    ]
    assert len({len(batches) for batches in ranks}) == 1
    assert all(ranks[rank] == ranks[rank - rank % group_size] for rank in range(len(ranks)))
    batches = [
        [index for _, index in batch] for batches in ranks[::group_size] for batch in batches
    ]
    assert all(
        len(batch) == size and len(np.unique(shapes[batch], axis=0)) == 1 for batch in batches
    )
    used = np.concatenate(batches)
    assert len(set(used)) == (len(used) if drop_last else len(shapes))
    assert abs(len(used) - len(shapes)) < (4 + groups) * size


def test_sources_are_mixed_by_their_ratios_and_one_shape_can_be_chosen():
    sources = np.repeat([0, 1, 2], [900, 50, 50])
    shapes = np.where(sources == 2, 8, 4)[:, None]
    mixed = Counter(
        sources[i]
        for batch in BucketSampler(shapes, sources, 10, ratios=[1, 2, 1])
        for _, i in batch
    )
    assert mixed == {0: 250, 1: 500, 2: 250}
    assert {
        sources[i] for batch in BucketSampler(shapes, sources, 10, only_shape=[8]) for _, i in batch
    } == {2}


@pytest.mark.parametrize("done", [0, 3, 7, 16])
def test_an_interrupted_epoch_resumes_at_its_next_batch(done):
    def batches(start, count):
        sampler = BucketSampler(np.zeros((29, 1)), np.zeros(29, int), 4, seed=5)
        return list(itertools.islice(sampler.forever(start), count))

    assert batches(done, 30 - done) == batches(0, 30)[done:]
