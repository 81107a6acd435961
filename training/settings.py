"""What can be asked of a training run."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from datasets.catalog import DEFAULT_FPS
from models.format1.config import MAX_FRAME_SIDE
from models.tokenizer import PATCH
from utils.errors import WorldletError, quoted, whole_number

DEFAULT_MINUTES = 5.0
SMALLEST_SIZE = 16


class Steps(NamedTuple):
    tokenizer: int
    actions: int
    dynamics: int

    @classmethod
    def sharing(cls, total: int) -> "Steps":
        quarter = max(1, total // 4)
        return cls(total - 2 * quarter, quarter, quarter)


@dataclass(frozen=True)
class Settings:
    minutes: float | None = None  # the whole run, from opening the footage to the model card
    steps: int | Steps | None = None  # instead: exactly repeatable
    start: str | None = None  # the world to adapt
    labels: bool = True
    size: int | None = None
    fps: float = DEFAULT_FPS
    ratios: tuple[float, ...] | None = None  # one for each footage; all alike if left out
    seed: int = 0
    general: bool = False  # for any game: wide tokens, disguised frames, fixed actions, no own rate
    dreaming: dict[str, float] = field(default_factory=dict)  # `temperature` and its kin, as stored
    scored: bool = True  # whether the minutes must leave time for the scores and the pictures

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise WorldletError("Give either minutes or steps, not both.")
        if self.steps is None and self.minutes is None:
            object.__setattr__(self, "minutes", DEFAULT_MINUTES)
        if isinstance(self.steps, int):
            whole_number("steps", self.steps, len(Steps._fields))
        positive = [
            ("minutes", self.minutes),
            ("fps", self.fps),
            *(("A ratio", r) for r in self.ratios or ()),
        ]
        for name, value in positive:
            if value is not None and not 0 < value < math.inf:
                raise WorldletError(f"{name} must be a number above 0, not {quoted(value)}.")
        if (
            self.size is not None
            and whole_number("size", self.size, SMALLEST_SIZE, MAX_FRAME_SIDE) % PATCH
        ):
            raise WorldletError(f"size must be a multiple of {PATCH}, not {self.size}.")
        whole_number("seed", self.seed, 0, 2**53)

    @property
    def steps_to_study(self) -> int:
        """How much footage the actions are found from. A short run cannot spare long for it."""
        if self.minutes is None:
            return min(2500, 300 + 10 * sum(self.stage_steps or ()))
        return min(2500, 300 + int(500 * self.minutes))

    @property
    def stage_steps(self) -> Steps | None:
        return Steps.sharing(self.steps) if isinstance(self.steps, int) else self.steps
