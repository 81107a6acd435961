"""Long dreams of the games with scenery, beside those of the first release's worlds of format 1;
and CoinRun's rules. It needs `pip install transformers`, and downloads DINOv2.
"""

import functools
import importlib.util
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.report import Options, Row
from benchmarks.sheets import held_out_play
from datasets import open_footage
from datasets.simulators import SIMULATORS
from evaluation import coinrun
from evaluation.endurance import LONG_DREAM, LongDreams, dream_on, frechet_distance, is_still
from evaluation.probes import SEEDS, begin_games
from models import World
from tests.rigs.worlds import released_folder
from utils.frames import decibels
from utils.pixels import to_floats

WORLDS = ("racer", "coinrun", "crafter", "freedoom-2")
DREAMS, REAL_FRAMES = 16, 500
DINO, DINO_SIDE = "facebook/dinov2-small", 112
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's


@functools.cache
def _dino() -> torch.nn.Module:
    from transformers import AutoModel

    return AutoModel.from_pretrained(DINO, use_kernels=False).eval()


@torch.inference_mode()
def dino_embed(frames: np.ndarray) -> np.ndarray:
    mean, spread = (torch.tensor(each).view(3, 1, 1) for each in (_MEAN, _SPREAD))
    pixels = F.interpolate((to_floats(frames) + 1) / 2, DINO_SIDE, mode="bicubic")
    parts = [_dino()((part - mean) / spread).pooler_output for part in pixels.split(16)]
    return F.normalize(torch.cat(parts)).numpy()


def long_figures(world: World, game: str) -> dict[str, str]:
    """No shipped world has trained on any of the shipped footage. Dreams start in its first half,
    and are compared with its second.
    """
    footage = open_footage(game)
    half = len(footage) // 2
    long = LongDreams(*held_out_play(world, footage, DREAMS, LONG_DREAM, range(half))[1:])
    chosen = np.linspace(half, len(footage) - 2, REAL_FRAMES).astype(int)
    stills = footage[chosen]
    still = is_still(stills, footage[chosen + 1]).mean()
    return {
        "Fréchet, own embedding": f"{frechet_distance(long.sample, stills):.3f}",
        "Fréchet, DINOv2": f"{frechet_distance(long.sample, stills, dino_embed):.3f}",
        "edge ratio": f"{(long.edge_ratio(stills) or {})['ratio']:.2f}",
        f"stillness, really {still:.2f}": f"{long.stillness:.2f}",
    }


def rule_figures(episodes: list[np.ndarray]) -> dict[str, str]:
    judged = [coinrun.judge(frames) for frames in episodes if len(frames)]
    events = {name: np.concatenate([each[name] for each in judged]) for name in judged[0]}
    return {name: f"{each.mean():.1%} of {len(each):,}" for name, each in events.items()}


def return_figure(play: coinrun.Play, count: int) -> dict[str, str]:
    errors = coinrun.return_errors(play, count)
    if not len(errors):
        return {"return": "no walk counted"}
    return {"return": f"{decibels(errors):.1f} dB in {len(errors)} walks"}


def coinrun_figures(world: World) -> dict[str, str]:
    _, begin, keys = held_out_play(world, open_footage("coinrun"), len(SEEDS), LONG_DREAM)
    steps = [(frames, dream.ended) for dream, frames in dream_on(begin, keys)]
    frames, ends = (np.stack(each, axis=1) for each in zip(*steps, strict=True))
    episodes = [
        episode[: -1 if number < ended.sum() else None]  # the frame after an end is not learned
        for row, ended in zip(frames, ends, strict=True)
        for number, episode in enumerate(np.split(row, np.flatnonzero(ended) + 1))
    ]
    dream, _ = begin_games(world, [SIMULATORS["coinrun"].make(seed) for seed in SEEDS])
    return rule_figures(episodes) | return_figure(lambda k: (dream.step(k), dream.ended), len(keys))


def real_coinrun_figures() -> dict[str, str]:
    footage, games = open_footage("coinrun"), [SIMULATORS["coinrun"].make(seed) for seed in SEEDS]

    def play(keys: list[str]) -> tuple[np.ndarray, np.ndarray]:
        steps = [game.step(game.actions.index(key)) for game, key in zip(games, keys, strict=True)]
        return np.stack([step.frame for step in steps]), np.array([step.cut for step in steps])

    episodes = [footage[np.array(shot)] for shot in footage.shots(footage.held_out)]
    return rule_figures(episodes) | return_figure(play, len(games))


def figures(world: World, game: str) -> dict[str, str]:
    return long_figures(world, game) | (coinrun_figures(world) if game == "coinrun" else {})


def measure(options: Options) -> Iterator[Row]:
    if not importlib.util.find_spec("transformers"):
        yield Row("scenery", "not measured", "run: pip install transformers")
        return
    for name in WORLDS:
        shipped, game = World.from_pretrained(name), name.removesuffix("-2")
        now = first = figures(shipped, game)
        if shipped.format_version != 1:
            first = figures(World.from_pretrained(released_folder(game)), game)
        for measure, figure in now.items():
            yield Row(f"{name}: {measure}", figure, f"{first[measure]} in format 1")
    for name, figure in real_coinrun_figures().items():
        yield Row(f"the real coinrun: {name}", figure, "")
