"""The frame rates and the lengths that the controls offer for some footage and a world."""

from pathlib import Path
from typing import Any, NamedTuple

from cachetools import FIFOCache

from datasets.cache import NOMINAL_FPS
from datasets.catalog import Game
from datasets.footage import Footage, stride_for
from evaluation.heldout import scoring_part
from ui.calls import Choice
from ui.uploads import stated_fps
from utils.progress import Report, silent
from workflows.choices import default_fps, distinct_rates
from workflows.reconstruct import MAX_FRAMES
from workflows.rollout import MAX_STEPS


class _Known(NamedTuple):
    fps: float
    longest: float = float("inf")  # frames in a row that can be scored on


_known: FIFOCache[tuple[Game | Path, object], _Known] = FIFOCache(1000)


def learn(choice: Choice, footage: Footage) -> None:
    """Only its frames tell all of this, and a download or an import waits for a press of Run."""
    longest = footage.longest_shot(scoring_part(choice.find_world(), footage))
    _known[choice.find_source(), choice.world] = _Known(footage.fps, longest)


def offer(choice: Choice, report: Report = silent, *, paced: bool) -> dict[str, Any]:
    """The `rates`, each with the `most` frames that it can give; and the `usual` one.

    `paced`: the world steps through the frames, so no rate above its own is offered.
    """
    source, own = choice.find_source(), choice.find_world().fps if paced else None
    if (source, choice.world) not in _known and isinstance(source, Game) and source.source != "hub":
        learn(choice, choice.open_footage(report, few_clips=True))
    known = _known.get((source, choice.world)) or _Known(
        stated_fps(source, report) if isinstance(source, Path) else source.source_fps or NOMINAL_FPS
    )
    step = stride_for(known.fps, own) if own else 1
    rates = [rate for rate in distinct_rates(known.fps) if stride_for(known.fps, rate) % step == 0]
    rates = rates or [max(1, round(known.fps / step))]
    usual = stride_for(known.fps, default_fps(source.name if isinstance(source, Game) else ""))
    strides, found = {rate: stride_for(known.fps, rate) for rate in rates}, []
    for rate, stride in strides.items():
        most = int(min(MAX_FRAMES, (known.longest - 1) / stride + 1))
        most = MAX_STEPS // (stride // step if own else 1) if paced else most
        found.append({"fps": rate, "label": f"{known.fps / stride:.3g}", "most": most})
    return {"rates": found, "usual": min(rates, key=lambda rate: abs(strides[rate] - usual))}
