"""Batches of one shape each, mixed by ratio, sharded over ranks, and resumable."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from utils.errors import WorldletError

Keys = list[tuple[int, int]]  # (epoch, index) for each sample of a batch


class BucketSampler:
    """A DataLoader's `batch_sampler`. `shapes` has a row, and `sources` a number, per sample.

    Ranks form groups of `group_size`. A group's ranks get the same batches, groups get disjoint
    ones, and all get equally many: DDP hangs otherwise. What does not divide evenly is left for
    another epoch with `drop_last`, and filled up with repeats without it.
    """

    def __init__(
        self,
        shapes: np.ndarray,
        sources: np.ndarray,
        batch_size: int,
        *,
        ratios: Sequence[float] | None = None,
        only_shape: Sequence[int] | None = None,
        rank: int = 0,
        world_size: int = 1,
        group_size: int = 1,
        drop_last: bool = True,
        seed: int = 0,
    ) -> None:
        if world_size % group_size or not 0 <= rank < world_size:
            raise WorldletError(f"Rank {rank} of {world_size} fits no group of {group_size}.")
        self.batch_size, self.drop_last, self.seed = batch_size, drop_last, seed
        self._group, self._groups = rank // group_size, world_size // group_size
        self.epoch = self.position = 0
        wanted = np.ones(len(shapes), bool) if only_shape is None else (shapes == only_shape).all(1)
        if not wanted.any():
            raise WorldletError(f"No sample has the shape {only_shape}.")
        # A pool is one source's samples of one shape. Fixed quotas make all epochs equally long.
        present = np.unique(sources[wanted])
        self._buckets: list[list[tuple[np.ndarray, int]]] = []
        for shape in np.unique(shapes[wanted], axis=0):
            pools = []
            for source in present:
                of_source = wanted & (sources == source)
                pool = np.flatnonzero(of_source & (shapes == shape).all(axis=1))
                gain = 1.0
                if ratios is not None:
                    share = ratios[source] / sum(ratios[other] for other in present)
                    gain = share * wanted.sum() / of_source.sum()
                if quota := round(len(pool) * gain):
                    pools.append((pool, quota))
            if pools:
                self._buckets.append(pools)

    def __len__(self) -> int:
        return len(self._batches(0))

    def __iter__(self) -> Iterator[Keys]:
        """The rest of this epoch; the next call gives the next epoch."""
        for batch in self._batches(self.epoch)[self.position :]:
            self.position += 1
            yield [(self.epoch, int(index)) for index in batch]
        self.epoch, self.position = self.epoch + 1, 0

    def seek(self, batches_done: int) -> None:
        self.epoch, self.position = divmod(batches_done, len(self))

    def forever(self, batches_done: int = 0) -> Iterator[Keys]:
        self.seek(batches_done)
        return itertools.chain.from_iterable(itertools.repeat(self))

    def _batches(self, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(2, epoch)))
        batches: list[np.ndarray] = []
        for pools in self._buckets:
            drawn = [np.resize(rng.permutation(pool), quota) for pool, quota in pools]
            order = rng.permutation(np.concatenate(drawn))
            count = self._whole(len(order), self.batch_size)
            batches += list(np.resize(order, (count, self.batch_size)))
        rounds = self._whole(len(batches), self._groups)
        dealt = np.resize(rng.permutation(len(batches)), (rounds, self._groups))
        return [batches[number] for number in dealt[:, self._group]]

    def _whole(self, count: int, size: int) -> int:
        """How many lots of `size` to make of `count` things. Never none: a bucket would vanish."""
        return max(1, count // size) if self.drop_last else -(-count // size)
