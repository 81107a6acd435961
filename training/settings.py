"""What can be asked of a training run, and the hyperparameters that follow from it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from models.config import MAX_FRAME_SIDE, MIN_FRAME_SIDE, check_trunk
from models.dynamics import DynamicsConfig
from models.tokenizer import PATCH, TokenizerConfig
from utils.errors import WorldletError, quoted, whole_number

DEFAULT_MINUTES = 5.0
STAGES = ("tokenizer", "dynamics")  # that can be trained alone; the actions go with the dynamics
LR = 0.01
BATCHES = {"tokenizer": 8, "actions": 64, "dynamics": 16}  # for each process, on a CPU
GPU_BATCH_FACTOR = 8
# By then these have levelled off, and the dynamics has more use for the time.
MOST_STEPS = {"tokenizer": 4000, "actions": 600}


class Size(NamedTuple):
    tokenizer: TokenizerConfig
    dynamics: DynamicsConfig


SIZES = {  # about 1, 5 and 25 million parameters
    "small": Size(
        TokenizerConfig(width=64, encoder_blocks=2, decoder_blocks=3),
        DynamicsConfig(width=48, coarse_width=80, blocks=1),
    ),
    "medium": Size(
        TokenizerConfig(width=96, encoder_blocks=3, decoder_blocks=5),
        DynamicsConfig(width=96, coarse_width=160, blocks=2),
    ),
    "large": Size(
        TokenizerConfig(width=160, encoder_blocks=4, decoder_blocks=8),
        DynamicsConfig(width=192, coarse_width=304, blocks=3),
    ),
}


class Steps(NamedTuple):
    tokenizer: int
    actions: int
    dynamics: int


def check_budget(minutes: float | None, steps: object, fewest: int, name: str = "steps") -> None:
    if minutes is not None and steps is not None:
        raise WorldletError(f"Give either minutes or {name}, not both.")
    _check_positive("minutes", minutes)
    if isinstance(steps, int):
        whole_number(name, steps, fewest)


def _check_positive(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise WorldletError(f"{name} must be a number above 0, not {quoted(value)}.")


@dataclass(frozen=True)
class Settings:
    minutes: float | None = None  # the whole run, from opening the footage to the model card
    steps: int | Steps | None = None  # instead: exactly repeatable
    start: str | None = None  # the world to adapt
    labels: bool = True
    size: int | None = None  # of the frames
    fps: float | None = None  # DEFAULT_FPS; an environment's recording keeps every step
    ratios: tuple[float, ...] | None = None  # one for each footage; all alike if left out
    seed: int = 0
    general: bool = False  # for any game: disguised frames, fixed actions, no own rate
    scored: bool = True  # whether the minutes must leave time for the scores and the pictures
    head_start: float = 0  # on the ramps, for a start that has been through them on this game
    # These are the start's, or the defaults, if left out.
    model: str | None = None
    trunk: str | None = None
    context: int | None = None
    stage: str | None = None
    lr: float | None = None
    batch: int | None = None

    def __post_init__(self) -> None:
        check_budget(self.minutes, self.steps, len(Steps._fields))
        if self.steps is None and self.minutes is None:
            object.__setattr__(self, "minutes", DEFAULT_MINUTES)
        ratios = (("A ratio", ratio) for ratio in self.ratios or ())
        for name, value in (("fps", self.fps), ("lr", self.lr), *ratios):
            _check_positive(name, value)
        for name, number, low, high in (
            ("size", self.size, MIN_FRAME_SIDE, MAX_FRAME_SIDE),
            ("seed", self.seed, 0, 2**53),
            ("context", self.context, 2, 16),
            ("batch", self.batch, 1, None),
        ):
            if number is not None:
                whole_number(name, number, low, high)
        if self.size and self.size % PATCH:
            raise WorldletError(f"size must be a multiple of {PATCH}, not {self.size}.")
        for name, choice, known in (("model", self.model, SIZES), ("stage", self.stage, STAGES)):
            if choice is not None and choice not in known:
                raise WorldletError(f"{name} must be {' or '.join(known)}, not {quoted(choice)}.")
        if self.trunk is not None:
            check_trunk(self.trunk)
        if self.stage == "dynamics" and not self.start:
            raise WorldletError("--stage dynamics needs the tokenizer of a world: add --from.")

    @property
    def steps_to_study(self) -> int:
        """How much footage the actions are found from. A short run cannot spare long for it."""
        if self.minutes is None:
            return min(2500, 300 + 10 * sum(self.stage_steps or ()))
        return min(2500, 300 + int(500 * self.minutes))

    @property
    def stage_steps(self) -> Steps | None:
        if not isinstance(self.steps, int):
            return self.steps
        if self.stage == "tokenizer":
            return Steps(self.steps, 0, 0)
        tokenizer = 0 if self.stage else min(max(1, self.steps // 2), MOST_STEPS["tokenizer"])
        actions = min(max(1, self.steps // 8), MOST_STEPS["actions"])
        return Steps(tokenizer, actions, self.steps - tokenizer - actions)
