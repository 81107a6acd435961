"""The kinds of made-up game that `Arcade` plays: each one's layers, HUD and sprites."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from datasets.simulators.pixel_art import TILE, backdrop, hud, level, palette, paste, sprite, tile

SCREEN = 256  # drawn at a console's size, then shrunk like any other footage
LEVEL = 768
START = (LEVEL - SCREEN) // 2  # the camera's corner
_BLACK = (0, 0, 0, 255)


class Scene(NamedTuple):
    layers: list[tuple[np.ndarray, float]]  # RGBA, the furthest first; how fast each one scrolls
    hud: np.ndarray  # RGBA, of the screen's size
    follows: np.ndarray  # for x and y, whether the camera follows the player
    figure: Callable[[], np.ndarray]  # makes a sprite


def eight_bit(rng: Generator) -> Scene:
    follows = rng.choice([(1, 0), (1, 1), (0, 1), (0, 0)], p=[0.4, 0.25, 0.05, 0.3])
    side_on = not follows[1] and rng.random() < 0.7
    ground = START + int(rng.integers(180, 236)) if side_on else None
    far, near, bars = backdrop(rng, LEVEL), level(rng, LEVEL, ground=ground), hud(rng, SCREEN)
    parallax = 1 if rng.random() < 0.65 else rng.uniform(0, 0.6)
    layers = [(far, parallax), (near, 1)]
    return Scene(layers, bars, follows, lambda: sprite(rng, *rng.integers(10, 34, 2)))


def scroller(rng: Generator) -> Scene:
    """A side view under a sky, with shaded hills at several depths."""
    height, width = rng.choice([224, 240]), rng.choice([256, 256, 320])
    colours = np.stack([palette(rng)[2], palette(rng)[rng.choice([0, 2])]])
    colours[1] = colours[int(rng.random() < 0.5)]
    shades = np.linspace(0, 1, LEVEL).clip(0.33, 0.6)[:, None, None] / 0.27 - 0.33 / 0.27
    sky = (
        (colours[0] * (1 - shades) + colours[1] * shades).round().astype(np.uint8).repeat(LEVEL, 1)
    )
    cloud = _shaded(rng, sprite(rng, int(rng.integers(12, 30)), int(rng.integers(24, 70))))
    for _ in range(rng.choice([0, 15, 40])):
        paste(sky, cloud, *rng.integers(LEVEL, size=2))
    deep = rng.random() < 0.65
    layers = [(sky, rng.uniform(0, 0.2) if deep else 1)]
    for depth in np.sort(rng.uniform(0.15, 0.75, rng.integers(0, 4))):
        hills = _land(rng, START + height * (0.3 + 0.6 * depth), rng.choice([6, 20, 35]))
        layers.append((hills, depth if deep else 1))
    ground = START + height - int(rng.integers(16, 60))
    near = level(rng, LEVEL, ground=None)
    if rng.random() < 0.5:
        near[ground:] = np.tile(tile(rng), (LEVEL // TILE, LEVEL // TILE, 1))[: LEVEL - ground]
    else:
        paste(near, _land(rng, ground, rng.choice([0, 12])), 0, 0)
    return Scene(
        [*layers, (near, 1)],
        _fitted(hud(rng, SCREEN), height, width),
        np.array([1, rng.random() < 0.25]),
        lambda: _shaded(rng, sprite(rng, *rng.integers(14, 48, 2))),
    )


def rooms(rng: Generator) -> Scene:
    """A view from above: walls of tiles around a floor, under a bar with a map and hearts."""
    height, top = rng.choice([224, 240]), int(rng.choice([0, 32, 48, 56, 64]))
    rows, columns, colours = (height - top) // TILE + 1, SCREEN // TILE, palette(rng)
    floor = (
        tile(rng, colours) if rng.random() < 0.4 else np.broadcast_to(colours[2], (TILE, TILE, 4))
    )
    kinds = [floor]
    for _ in range(3):  # a wall, and two things that stand on the floor
        kinds.append(tile(rng) if rng.random() < 0.4 else floor.copy())
        paste(kinds[-1], sprite(rng, TILE, TILE), 0, 0)
    plan = rng.choice([0, 2, 3], (rows, columns), p=rng.dirichlet([8, 1, 0.5]))
    if rng.random() < 0.6:
        plan = np.maximum(plan, plan[:, ::-1])
    thick = rng.integers(1, 3)
    plan[:thick] = plan[-thick - 1 :] = plan[:, :thick] = plan[:, -thick:] = 1
    plan[rows // 2] *= rng.random() < 0.4
    plan[:, columns // 2 - 1 : columns // 2 + 1] *= rng.random() < 0.4
    room = np.stack(kinds)[plan].swapaxes(1, 2).reshape(rows * TILE, SCREEN, 4)
    house = np.roll(np.tile(room, (5, 3, 1))[:LEVEL], (START + top, START), axis=(0, 1))
    bars = np.zeros((height, SCREEN, 4), np.uint8)
    bars[:top] = _BLACK if rng.random() < 0.7 else palette(rng)[1]
    paste(bars[:top], hud(rng, SCREEN), 0, 0)
    if top:
        cv2.rectangle(bars, (16, 12), (int(rng.integers(40, 80)), top - 8), _ink(rng), -1)
        heart = sprite(rng, 8, 8)
        for x in range(176, int(rng.integers(184, 240)), 8):
            paste(bars, heart, x, top - 16)
    follows = np.full(2, rng.random() < 0.3)
    return Scene([(house, 1)], bars, follows, lambda: sprite(rng, TILE, TILE))


def flat(rng: Generator) -> Scene:
    """A still screen of the 1970s: bands and bars of one colour, large digits, tiny sprites."""
    height, width = 210, 160
    layer = np.empty((LEVEL, LEVEL, 4), np.uint8)
    layer[:] = _BLACK if rng.random() < 0.5 else _ink(rng)
    screen = layer[START : START + height, START : START + width]
    for top in np.sort(rng.integers(height, size=rng.integers(0, 6))):
        screen[top : top + rng.choice([2, 6, 16, height])] = _ink(rng)
    for _ in range(rng.choice([0, 3, 12])):
        corner = rng.integers((width // 2, height))
        size = rng.permutation([rng.integers(2, 9), rng.integers(4, 90)])
        ends = [corner.tolist(), (corner + size).tolist()]
        draw, ink = cv2.line if rng.random() < 0.25 else cv2.rectangle, _ink(rng)
        for one, other in (ends, [[width - x, y] for x, y in ends]):
            draw(screen, one, other, ink, 1 if draw is cv2.line else -1)

    def figure() -> np.ndarray:
        bits = rng.random((rng.integers(1, 7), rng.integers(1, 4))) < 0.75
        bits = np.c_[bits, bits[:, ::-1]].repeat(2, axis=0).repeat(rng.integers(1, 3), axis=1)
        return (bits[..., None] * np.array(_ink(rng))).astype(np.uint8)

    invader, gap, top = figure(), rng.integers(8, 24), rng.integers(30, 100)
    for y, x in np.argwhere(rng.random((rng.choice([0, 0, 3, 6]), width // gap)) < 0.8):
        paste(screen, invader, x * gap, top + y * gap)
    bars, ink = np.zeros((height, width, 4), np.uint8), _ink(rng)
    bars[:, : rng.choice([0, 8])] = bars[height - rng.choice([0, 16, 40]) :] = _BLACK
    row = int(rng.choice([rng.integers(12, 24), rng.integers(170, 200)]))
    for x in rng.integers(10, 120, rng.integers(1, 3)).tolist():
        score, scale = str(rng.integers(10 ** rng.integers(1, 6))), rng.uniform(0.3, 0.6)
        cv2.putText(bars, score, (x, row), cv2.FONT_HERSHEY_SIMPLEX, scale, ink, 2)
    return Scene([(layer, 1)], bars, np.zeros(2), figure)


def _ink(rng: Generator) -> tuple[int, ...]:
    return tuple(palette(rng)[rng.choice([0, 2, 3])].tolist())


def _shaded(rng: Generator, picture: np.ndarray) -> np.ndarray:
    """Lit unevenly, in a few shades."""
    field = cv2.resize(
        rng.normal(0, 1.5, np.array(picture.shape[:2]) // 6 + 2), picture.shape[1::-1]
    )
    lit = picture * np.where(np.arange(4) < 3, 1 + 0.15 * field.round()[..., None], 1)
    return lit.clip(0, 255).astype(np.uint8)


def _land(rng: Generator, row: float, roughness: float) -> np.ndarray:
    """A see-through layer with hills or towers around that row, and a rim along their top."""
    smoothing = rng.choice([cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC])
    heights = rng.normal(row, roughness, (1, rng.integers(8, 50)))
    below = np.arange(LEVEL)[:, None] - cv2.resize(heights, (LEVEL, 1), interpolation=smoothing)
    colours = palette(rng)
    pattern = tile(rng, colours) if rng.random() < 0.6 else colours[:1, None]
    patch = np.tile(pattern, (96 // len(pattern), 96 // len(pattern), 1))
    layer = np.tile(_shaded(rng, patch) if rng.random() < 0.6 else patch, (8, 8, 1))
    layer[below < rng.choice([0, 2, 8])] = colours[rng.choice([1, 2, 3])]
    layer[below < 0] = 0
    return layer


def _fitted(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    return cv2.resize(picture, (int(width), int(height)), interpolation=cv2.INTER_NEAREST)
