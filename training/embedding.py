"""Trains the frame embedding: frames of one clip should be near, and all others far."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datasets.footage import Footage
from datasets.pairs import FramePairs
from models.embedding import DIMENSIONS, FEATURES, SIDE, Embedding
from training.augment import SPOILS, spoil
from training.loop import Batch, Losses, Stage
from utils.axes import remove_dim, split_dim
from utils.pixels import to_floats

TILES = 3  # a jigsaw's side


@dataclass(frozen=True)
class ContrastSettings:
    clips: int = 48  # in a batch
    gap: tuple[int, int] = (4, 6)  # steps between a pair's frames
    per_shot: int = 4  # clips that share a shot: another level is too easy to tell apart
    queue: int = 2048
    momentum: float = 0.999
    temperature: float = 0.07
    jigsaw: bool = False
    shuffle: bool = False  # matters only for an encoder that mixes a batch, as batch norm does


class Contrast(nn.Module):
    """The embedding, and what only its training needs: a slow copy for keys, and their queue."""

    queue: Tensor

    def __init__(self, embedding: Embedding, settings: ContrastSettings) -> None:
        super().__init__()
        self.embedding, self.settings = embedding, settings
        self.momentum_encoder = copy.deepcopy(embedding).requires_grad_(False)
        self.register_buffer("queue", F.normalize(torch.randn(settings.queue, DIMENSIONS)))
        self.solver = nn.Linear(TILES**2 * FEATURES, DIMENSIONS) if settings.jigsaw else None

    def loss(self, clips_NT3HW: Tensor, spoiled_M3HW: Tensor, rng: np.random.Generator) -> Losses:
        """Each frame must pick out the other frames of its clip. Spoiled copies of the first
        frames are negatives too, which is what lets distance show a dream's decay.
        """
        count, length = clips_NT3HW.shape[:2]
        frames = remove_dim(clips_NT3HW, 1)
        keys = self._keys(frames, rng)
        queries, spoiled = self.embedding(frames), self.embedding(spoiled_M3HW)
        numbers = torch.arange(count * length, device=frames.device)
        itself = numbers[:, None] == numbers
        positive = (numbers[:, None] // length == numbers // length) & ~itself

        def picking(asking: Tensor, among: Tensor, *negatives: Tensor) -> Tensor:
            with torch.autocast("cuda" if asking.is_cuda else "cpu", enabled=False):
                scores = asking @ torch.cat([among, *negatives]).T / self.settings.temperature
            scores = scores - 1e4 * F.pad(itself, (0, scores.shape[1] - len(among)))
            return -(scores.log_softmax(dim=1)[:, : len(among)] * positive).sum() / positive.sum()

        # The slow keys lag far behind in a short run, so the batch is also set against itself.
        fresh = picking(queries, queries, spoiled)
        loss = fresh + 0.25 * picking(queries, keys, self.queue)
        if self.solver is not None:
            pieces = self.embedding.features(remove_dim(jigsaw(frames, rng), 1))
            solved = self.solver(split_dim(pieces, 0, len(frames), -1).flatten(1))
            loss = loss + 0.25 * picking(F.normalize(solved.float()), keys, self.queue)
        self.queue = torch.cat([keys, self.queue])[: len(self.queue)]
        return loss, {"within_batch": fresh}

    @torch.no_grad()
    def _keys(self, frames: Tensor, rng: np.random.Generator) -> Tensor:
        for slow, quick in zip(
            self.momentum_encoder.parameters(), self.embedding.parameters(), strict=True
        ):
            slow.lerp_(quick, 1 - self.settings.momentum)
        if not self.settings.shuffle:
            return self.momentum_encoder(frames)
        order = torch.from_numpy(rng.permutation(len(frames))).to(frames.device)
        return self.momentum_encoder(frames[order])[order.argsort()]


def jigsaw(pixels_N3HW: Tensor, rng: np.random.Generator) -> Tensor:
    """[N, 9, 3, H/3, W/3]: each picture's tiles, in an order of its own."""
    height, width = pixels_N3HW.shape[-2:]
    padded = F.pad(pixels_N3HW, (0, -width % TILES, 0, -height % TILES), mode="replicate")
    tiles = padded.unflatten(3, (TILES, -1)).unflatten(2, (TILES, -1))
    tiles = remove_dim(tiles.permute(0, 2, 4, 1, 3, 5), 2)
    orders = rng.permuted(np.tile(np.arange(TILES**2), (len(tiles), 1)), axis=1)
    rows = torch.arange(len(tiles), device=tiles.device)[:, None]
    return tiles[rows, torch.from_numpy(orders).to(tiles.device)]


def embedding_stage(
    embedding: Embedding,
    footages: Sequence[Footage],
    ratios: Sequence[float],
    settings: ContrastSettings,
    seed: int = 0,
) -> Stage:
    """A batch draws on two footages only: telling games apart is easy, and teaches little."""
    sources = [
        FramePairs(
            footage,
            pairs=settings.clips // 2,
            per_shot=settings.per_shot,
            gap=settings.gap,
            size=SIDE,
            area=(1, 1),  # where things are is what tells two moments of a game apart
            flip=0,
            held_out=False,
            seed=seed,
        )
        for footage in footages
    ]
    model, chances = Contrast(embedding, settings), np.divide(ratios, sum(ratios))

    def batches(start: int) -> Iterator[Batch]:
        for step in itertools.count(start):
            rng = np.random.default_rng([seed, step, 0])
            chosen = enumerate(rng.choice(len(sources), 2, p=chances))
            clips = np.concatenate([sources[s].frames((2 * step + n, 0)) for n, s in chosen])
            some = clips[::6, 0]
            spoiled = [spoil(frame, rng.choice(SPOILS), rng.uniform(0.3, 1), rng) for frame in some]
            yield {"clips": torch.from_numpy(clips), "spoiled": torch.from_numpy(np.stack(spoiled))}

    def loss(batch: Batch) -> Losses:
        return model.loss(to_floats(batch["clips"]), to_floats(batch["spoiled"]), batch["rng"])

    return Stage("embedding", model, loss, batches, draw=lambda rng, _: {"rng": rng})
