"""What a run trains on: footages, their moving shots, and how often each is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from datasets.footage import Footage
from models.actions import Code
from models.format1.memory import CONTEXT
from models.lane import Lane
from training.tiles import Tiles

UNROLL = 3  # frames that the dynamics predicts in a row
SHORTEST_SHOT = CONTEXT + UNROLL
LONGEST_SHOT = 128  # longer ones are stored in pieces, which bounds the memory


@dataclass(frozen=True)
class Material:
    footages: Sequence[Footage]
    strides: Sequence[int]
    ratios: Sequence[float]
    labels: bool = True  # whether recorded keys are used
    codes: dict[str, Code] = field(default_factory=dict)  # the actions where they are not
    lane: Lane | None = None
    tiles: Tiles | None = None
    seed: int = 0

    def has_keys(self, source: int) -> bool:
        return self.labels and self.footages[source].actions is not None

    def shots(self) -> list[tuple[int, range]]:
        """(source, frames) of every piece of moving training footage, a stride apart.

        Any first part of the list is a fair sample, so a run may stop wherever its time ends.
        It begins with one piece of each footage.
        """
        placed = []
        for source, ratio in enumerate(self.ratios):
            rng = np.random.default_rng([self.seed, source, 2])
            # The frames between the strides show nearly the same, so they come last.
            phases = [self.pieces(source, phase) for phase in range(self.strides[source])]
            pieces = [phase[n] for phase in phases for n in rng.permutation(len(phase))]
            before = np.cumsum([0, *map(len, pieces)])
            placed += [(before[n] / ratio, source, piece) for n, piece in enumerate(pieces)]
        return [(source, piece) for _, source, piece in sorted(placed, key=lambda item: item[:2])]

    def pieces(self, source: int, phase: int = 0) -> list[range]:
        footage, stride = self.footages[source], self.strides[source]
        pieces = (
            shot[phase::stride][start : start + LONGEST_SHOT]
            for shot in footage.shots(footage.training, moving=True)
            for start in range(0, len(shot[phase::stride]), LONGEST_SHOT - SHORTEST_SHOT + 1)
        )
        return [piece for piece in pieces if len(piece) >= SHORTEST_SHOT]
