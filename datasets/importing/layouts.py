"""A step is a frame, the action taken from it, that action's reward, and whether it ended the
episode. Programs deal these out into rows in a few ways, which are the layouts.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from utils.errors import WorldletError


class Layout(NamedTuple):
    late: tuple[str, ...]  # these stand a row late, beside the frame that their step led to
    last_frame: bool  # an episode's last frame has a row, though no action was taken from it
    about: str


_FLAGS = ("ends", "truncations")
LAYOUTS = {
    "same-step": Layout((), False, "the row after an end begins the next episode"),
    "next-step": Layout((), True, "the row after an end is that episode's last frame"),
    "rlds": Layout(_FLAGS, True, "a row's action and reward follow its frame"),
    "dreamer": Layout(("actions", "rewards", *_FLAGS), True, "a row's action and reward led to it"),
    "dreamerv3": Layout(("rewards", *_FLAGS), True, "a row's reward led to it; its action follows"),
}
PLAIN = "same-step"


def tell_layout(
    name: str, arrays: dict[str, np.ndarray], rows: Iterator[np.ndarray], rlds_names: bool
) -> str:
    """From arrays with a row for each frame. Blank actions become the episodes' `firsts`."""
    actions = arrays.get("actions")
    if actions is not None and actions.dtype.kind in "biuf":
        ones = (actions.reshape(len(actions), -1) != 0).sum(axis=1)
        blank = ones == 0 if actions.size > len(actions) else actions.ravel() == -1
        # Keys that nobody presses are blank too, but often, and for many rows on end.
        lone = blank.mean() < 0.1 and not (blank[1:] & blank[:-1]).any()
        one_hot = actions.size > len(actions) and ones.max() == 1
        if blank[0] and (blank.sum() == 1 or (lone and one_hot)):
            arrays.setdefault("firsts", blank)
            return "dreamer"
    if "firsts" in arrays or "lasts" in arrays:
        return _by_filler(name, arrays, rlds_names)
    flags = [arrays[key].ravel() != 0 for key in _FLAGS if key in arrays]
    ends = np.flatnonzero(np.any(flags, axis=0)[:-2])[:8] if flags else np.arange(0)
    # A new episode makes the picture jump: either at once, or a row later.
    pairs = itertools.islice(itertools.pairwise(rows), max(ends, default=-2) + 2)
    jumps = np.array([np.abs(a.astype(np.float32) - b).mean() for a, b in pairs])
    return "next-step" if len(ends) and jumps[ends + 1].sum() > 1.5 * jumps[ends].sum() else PLAIN


def _by_filler(name: str, arrays: dict[str, np.ndarray], rlds_names: bool) -> str:
    """Where no step fills a row, a layout leaves zeros: in an episode's first row, or its last."""
    firsts = np.flatnonzero(arrays.get("firsts", [1]))
    lasts = np.r_[firsts[firsts > 0] - 1, np.flatnonzero(arrays.get("lasts", []))]

    def fits(layout: Layout, key: str) -> bool:
        filler = arrays[key][firsts if key in layout.late else lasts]
        return not (filler[:, 1:] if filler.shape[1:] > (1,) else filler).astype(bool).any()

    keys = arrays.keys() & {"actions", "rewards"}
    found = [n for n, way in LAYOUTS.items() if way.late and all(fits(way, key) for key in keys)]
    if not keys or (rlds_names and ("rlds" in found or "dreamer" not in found)):
        return "rlds"
    if len(found) == 1 and not rlds_names:
        return found[0]
    choices = "; ".join(f"{key}, if {layout.about}" for key, layout in LAYOUTS.items())
    raise WorldletError(
        f"{name} does not tell which frame an action belongs to. Give --layout: {choices}."
    )
