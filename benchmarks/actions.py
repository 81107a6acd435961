"""Actions learned without labels, against the true keys of the held-out frames."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.report import Options, Row
from benchmarks.suite import UNSEEN_SEED
from datasets import open_footage
from datasets.catalog import BUILT_IN
from evaluation.action_scores import agreement, flow_clusters, flow_features
from models.actions import nearest_code
from models.motion import measure_motion
from training.data import TrainingSet, find_actions
from training.settings import Settings
from workflows.record import record

ROAMING = ("bigfish", "starpilot", "miner", "chaser")


def scores(game: str | Path) -> tuple[float, float]:
    """The NMI of our actions, grouped by their arrow keys, and that of optical flow."""
    footage = open_footage(game)
    assert footage.actions is not None
    found = find_actions(TrainingSet([footage], [1], [1], labels=False), Settings().steps_to_study)
    lane, codes = found.lane, found.codes
    arrows = [name.removeprefix("step-").removeprefix("scroll-") for name in codes]
    groups = np.unique([name.removesuffix("-fast") for name in arrows], return_inverse=True)[1]
    shots = [np.array(shot) for shot in footage.shots(footage.held_out) if len(shot) > 1]
    measure = lane.measure if lane else measure_motion
    motions = np.concatenate([measure(footage[shot]) for shot in shots])
    flows = np.concatenate([flow_features(footage[shot]) for shot in shots])
    keys = np.concatenate([footage.actions[shot[:-1]] for shot in shots])
    ours = groups[nearest_code(motions, tuple(codes.values()))]
    return agreement(ours, keys)["nmi"], agreement(flow_clusters(flows), keys)["nmi"]


def measure(options: Options) -> Iterator[Row]:
    found = {game: scores(game) for game in BUILT_IN if game not in ROAMING}
    for game in ROAMING:
        record(f"procgen-{game}", cache := options.out / f"{game}-keys.h5", seed=UNSEEN_SEED)
        found[game] = scores(cache)
    found["mean"] = tuple(np.mean(list(found.values()), axis=0))
    for game, (ours, flow) in found.items():
        yield Row(f"{game}: NMI without labels", f"{ours:.3f}", f"{flow:.3f} optical flow")
