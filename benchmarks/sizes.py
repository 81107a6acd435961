"""Whether more compute buys a better world: `medium` beside `small`, after the same steps on two
games of the suite. The footage and the worlds are kept in --out.
"""

from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.report import Options, Row
from benchmarks.suite import follows_and_obeys, recordings, trained
from evaluation.liveliness import Span
from models import World
from training.settings import Settings, Steps
from utils.frames import psnr

GAMES = ("bigfish", "miner")
STEPS = Steps(tokenizer=500, actions=50, dynamics=1000)


def figures(world: World, span: Span) -> dict[str, float]:
    frames = span.footage[np.array(span.part[::10])]
    follows, obeys = follows_and_obeys(world, span)
    drawn = world.decode(world.encode(frames))
    return {"reconstruction": psnr(frames, drawn), "follows": follows, "obeys": obeys}


def measure(options: Options) -> Iterator[Row]:
    torch.set_num_threads(1)
    for game in GAMES:
        (cache, span), sizes = recordings(game, options), {}
        for model in ("small", "medium"):
            settings = Settings(steps=STEPS, model=model)
            sizes[model] = figures(trained(cache, options.out / f"{game}-{model}", settings), span)
        for name, small in sizes["small"].items():
            yield Row(f"{game}: {name}", f"{sizes['medium'][name]:.1f} dB", f"{small:.1f} dB small")
