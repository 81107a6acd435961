"""Random tiles, sprites, scenery and score bars in the manner of 8- and 16-bit consoles."""

import string

import cv2
import numpy as np
from numpy.random import Generator

TILE = 16


def palette(rng: Generator) -> np.ndarray:
    """Four RGBA colours: a main one, a dark one, a light one and an accent."""
    main, accent = (rng.beta(0.7, 0.7, (2, 3)) * 255) * rng.uniform(0.5, 1, (2, 1))
    dark, light = main * rng.choice([0, 0.3, 0.6]), main + (255 - main) * rng.uniform(0.2, 1)
    return np.c_[np.stack([main, dark, light, accent]), np.full(4, 255)].astype(np.uint8)


def tile(rng: Generator, colours: np.ndarray | None = None) -> np.ndarray:
    """RGBA [TILE, TILE, 4]: bricks, a bevelled block, checks or speckles."""
    y, x = np.mgrid[:TILE, :TILE]
    side = int(rng.choice([4, 8, 16]))
    match rng.integers(4):
        case 0:
            index = ((y % side == 0) | ((x + y // side * side) % min(TILE, 2 * side) == 0)) * 1
        case 1:
            index = np.select([np.maximum(x, y) > 13, np.minimum(x, y) < 2], [1, 2], 0)
        case 2:
            index = (x // side + y // side) % 2 * rng.integers(1, 4)
        case _:
            speckles = rng.choice(4, (TILE, TILE), p=rng.dirichlet([6, 2, 1.5, 0.3]))
            grain = rng.integers(1, 4)
            index = speckles[y // grain, x // grain]
    return (palette(rng) if colours is None else colours)[index]


def sprite(rng: Generator, height: int, width: int) -> np.ndarray:
    """RGBA: a rounded, outlined figure, mirrored more often than not."""
    coarse = rng.choice(4, rng.integers(3, 9, 2), p=[0.45, 0.1, 0.25, 0.2]).astype(np.uint8)
    index: np.ndarray = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_NEAREST)
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    reach = np.hypot(x, y) + cv2.resize(rng.normal(0, 0.2, (5, 5)), (width, height))
    index[reach > 0.9] = 1
    picture = palette(rng)[index] * (reach < 1.05)[..., None]
    if rng.random() < 0.6:
        picture[:, : width // 2] = picture[:, ::-1][:, : width // 2]
    return picture


def paste(canvas: np.ndarray, picture: np.ndarray, x: float, y: float) -> None:
    """Draws the opaque pixels of an RGBA picture, clipped to the canvas."""
    left, top = round(x), round(y)
    under = canvas[max(top, 0) : max(top + len(picture), 0), max(left, 0) :]
    over = picture[max(-top, 0) :, max(-left, 0) :][: len(under), : under.shape[1]]
    if over.size:
        under = under[: len(over), : over.shape[1]]
        np.copyto(under.view(np.uint32), over.view(np.uint32), where=over[..., 3:] > 0)


def backdrop(rng: Generator, side: int) -> np.ndarray:
    """An opaque layer: black, one colour, a sky with hills, or a tiled floor."""
    layer: np.ndarray = np.empty((side, side, 4), np.uint8)
    layer[:] = (0, 0, 0, 255) if rng.random() < 0.25 else palette(rng)[rng.choice([0, 2])]
    style = rng.random()
    if style < 0.2:
        layer = cv2.addWeighted(layer, 0.6, np.tile(tile(rng), (side // TILE,) * 2 + (1,)), 0.4, 0)
    elif style < 0.55:
        for horizon in np.sort(rng.uniform(0.3, 0.65, rng.integers(1, 4))):
            bumps = rng.normal(horizon * side, rng.choice([0, 8, 20]), (1, rng.integers(8, 60)))
            below = np.arange(side)[:, None] > cv2.resize(bumps, (side, 1))
            layer.view(np.uint32)[below] = palette(rng)[0].view(np.uint32)
    if rng.random() < 0.6:
        _scatter(layer, rng, int(rng.integers(10, 70)), largest=64)
    return layer


def level(rng: Generator, side: int, *, ground: int | None) -> np.ndarray:
    """A see-through layer of walls, platforms and props, filled from row `ground` down."""
    layer = np.zeros((side, side, 4), np.uint8)
    tiles = [tile(rng) for _ in range(rng.integers(1, 5))]
    for _ in range(rng.choice([0, 30, 80, 160])):
        rows, columns = rng.permutation([rng.integers(1, 3), rng.integers(1, 9)])
        x, y = rng.integers(side // TILE, size=2) * TILE
        paste(layer, np.tile(tiles[rng.integers(len(tiles))], (rows, columns, 1)), x, y)
    if ground is not None:
        paste(layer, np.tile(tiles[0], (side // TILE, side // TILE, 1)), 0, ground)
    _scatter(layer, rng, int(rng.choice([0, 20, 90])), largest=40)
    return layer


def _scatter(layer: np.ndarray, rng: Generator, count: int, largest: int) -> None:
    props = [sprite(rng, *rng.integers(8, largest, 2)) for _ in range(3)]
    for _ in range(count):
        paste(layer, props[rng.integers(3)], *rng.integers(len(layer), size=2))


def hud(rng: Generator, side: int) -> np.ndarray:
    """What stays put on the screen: text, a bar behind it, borders."""
    layer = np.zeros((side, side, 4), np.uint8)
    for at_top in (True, False):
        if rng.random() > (0.75 if at_top else 0.3):
            continue
        height = int(rng.integers(20, 60))
        bar = layer[:height] if at_top else layer[-height:]
        if rng.random() < 0.45:
            bar[:] = (0, 0, 0, 255) if rng.random() < 0.7 else palette(rng)[0]
        ink = (255, 255, 255, 255) if rng.random() < 0.6 else tuple(palette(rng)[2].tolist())
        scale, weight = rng.uniform(0.3, 0.55), int(rng.integers(1, 3))
        for x in range(int(rng.integers(4, 30)), side - 30, int(rng.integers(50, 130))):
            for y in range(int(rng.integers(12, 20)), min(height, 40), 12):
                word = "".join(rng.choice(list(string.ascii_uppercase + "0123456789"), 5))
                cv2.putText(bar, word, (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, ink, weight)
        if rng.random() < 0.4:
            paste(bar, sprite(rng, 14, int(rng.integers(10, 50))), int(rng.integers(side)), 6)
    if rng.random() < 0.2:
        border = int(rng.integers(4, 28))
        layer[:, :border] = layer[:, -border:] = (0, 0, 0, 255)
    return layer
