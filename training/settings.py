"""What can be asked of a training run, and the hyperparameters that follow from it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from models.config import MAX_FRAME_SIDE, MIN_FRAME_SIDE, check_trunk
from models.dynamics import DynamicsConfig
from models.tokenizer import PATCH, TokenizerConfig
from utils.errors import WorldletError, quoted, whole_number
from utils.options import option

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


def decay(spent: float) -> float:
    """The learning rate's factor: it holds, then falls to nothing over the last two thirds."""
    return min(1, 1.5 * (1 - spent))


def check_budget(minutes: float | None, steps: object, fewest: int, name: str = "steps") -> None:
    if minutes is not None and steps is not None:
        raise WorldletError(f"Give either minutes or {name}, not both.")
    _check_positive("minutes", minutes)
    if isinstance(steps, int):
        whole_number(name, steps, fewest)


def _check_positive(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise WorldletError(f"{name} must be a number above 0, not {quoted(value)}.")


def shares(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.replace(":", ",").split(",")))


@dataclass(frozen=True)
class Settings:
    minutes: float | None = option(None, "the whole run's time (default: 5)", type=float)
    steps: int | Steps | None = option(None, "instead: of all stages; exactly repeatable", type=int)
    start: str | None = option(
        None, "adapt this world (default: base-2)", "--from", metavar="WORLD"
    )
    labels: bool = option(True, "ignore recorded keys", "--no-labels", action="store_false")
    size: int | None = option(None, "side of the frames (default: 64, or a cache's)", type=int)
    fps: float | None = option(None, "steps a second (default: 15; all of gym:ID's)", type=float)
    ratios: tuple[float, ...] | None = option(None, "of the footages, such as 3,1", type=shares)
    seed: int = option(0, "of the weights and of every draw", type=int)
    general: bool = False  # for any game: disguised frames, fixed actions, no own rate
    scored: bool = True  # whether the minutes must leave time for the scores and the pictures
    head_start: float = 0  # on the ramps, for a start that has been through them on this game
    # These are the start's, or the defaults, if left out. With one of the first three, a run has
    # no start unless it names one.
    model: str | None = option(None, "small, medium or large, from random weights")
    trunk: str | None = option(None, "of the dynamics, by its name in models/dynamics.py")
    context: int | None = option(None, "frames that a step sees (default: 4)", type=int)
    stage: str | None = option(None, "train only the tokenizer, or only the dynamics")
    lr: float | None = option(None, f"the learning rate (default: {LR})", type=float)
    batch: int | None = option(None, "samples in a step, in each process", type=int)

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
