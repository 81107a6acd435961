"""Pictures for people: labelled frames, grids, colour maps and line plots."""

import html
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from utils.files import replacing
from utils.frames import enlarge

BACKGROUND, INK = (24, 26, 33), (232, 234, 240)
GAP = 4
ERROR_FULL_SCALE = 64  # the difference, of 255, that is drawn white
WIDTH, HEIGHT = 380, 220
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 18, 26, 36
_STROKES = (
    'stroke="#e8680f" stroke-width="2.5"',
    'stroke="#8a93a6" stroke-width="2" stroke-dasharray="5 4"',
)

Points = Sequence[tuple[float, float]]


def zoom_for(frames: np.ndarray, side: int) -> int:
    """The whole factor that brings frames nearest to `side` pixels."""
    return max(1, round(side / max(frames.shape[-3:-1])))


def grid(frames_RCHW3: np.ndarray, zoom: int = 1) -> np.ndarray:
    large = enlarge(frames_RCHW3, zoom)
    return stack([stack(list(row), across=True) for row in large])


def stack(pictures: Sequence[np.ndarray], *, across: bool = False) -> np.ndarray:
    """One below the other, or side by side, with a gap between."""
    axis, sizes = int(across), np.array([picture.shape[:2] for picture in pictures])
    whole, corner = sizes.max(axis=0), [0, 0]
    whole[axis] = (sizes[:, axis] + GAP).sum() - GAP
    out = np.tile(np.array(BACKGROUND, np.uint8), (*whole, 1))
    for picture, (height, width) in zip(pictures, sizes, strict=True):
        out[corner[0] :, corner[1] :][:height, :width] = picture
        corner[axis] += picture.shape[axis] + GAP
    return out


def labelled(picture: np.ndarray, text: str, size: int = 15) -> np.ndarray:
    label = Image.new("RGB", (picture.shape[1], size + 11), BACKGROUND)
    ImageDraw.Draw(label).text((6, 3), text, INK, ImageFont.load_default(size))
    return np.concatenate([np.asarray(label), picture])


def error_map(frames: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Black through red and yellow to white, on a fixed scale so that worlds can be compared."""
    error = np.abs(frames.astype(np.int16) - truth).max(axis=-1, keepdims=True) / ERROR_FULL_SCALE
    return ((3 * error - np.arange(3)).clip(0, 1) * 255).astype(np.uint8)


def token_colours(tokens: np.ndarray, patch: int) -> np.ndarray:
    """An arbitrary colour for each token, the same wherever it occurs."""
    mixed = (tokens.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    colours = (mixed[..., None] >> np.array([40, 48, 56], np.uint64)).astype(np.uint8)
    return enlarge(colours // 4 * 3 + 32, patch)


def flow_colours(flow: np.ndarray) -> np.ndarray:
    """[..., 2] to RGB: the hue is the direction, and the brightness the speed, up to 3 pixels."""
    hue = np.degrees(np.arctan2(flow[..., 1], flow[..., 0])) % 360
    value = np.sqrt(np.hypot(flow[..., 0], flow[..., 1]) / 3).clip(max=1)
    hsv = np.stack([hue, np.ones_like(hue), value], axis=-1).astype(np.float32)
    rgb = cv2.cvtColor(hsv.reshape(-1, 1, 3), cv2.COLOR_HSV2RGB).reshape(hsv.shape)
    return (255 * rgb).round().astype(np.uint8)


def save_png(path: Path, picture: np.ndarray, comment: str = "") -> None:
    (info := PngInfo()).add_text("Comment", comment)
    with replacing(path) as partial:
        Image.fromarray(picture).save(partial, "png", pnginfo=info if comment else None)


def line_plot(lines: Mapping[str, Points], x_label: str, y_label: str, *, top: int = 0) -> str:
    """One line, and perhaps its baseline. `top` places the plot inside a taller SVG."""
    xs, ys = (
        _ticks(values) for values in zip(*(p for line in lines.values() for p in line), strict=True)
    )
    xs = [x for x in xs if x == int(x)]
    right, bottom = WIDTH - _RIGHT, HEIGHT - _BOTTOM

    def place(x: float, y: float) -> tuple[float, float]:
        across, up = (x - xs[0]) / (xs[-1] - xs[0]), (y - ys[0]) / (ys[-1] - ys[0])
        return round(_LEFT + across * (right - _LEFT), 1), round(bottom - up * (bottom - _TOP), 1)

    def text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}" {more}>{html.escape(words)}</text>'

    parts = [text((_LEFT + right) / 2, HEIGHT - 4, x_label)]
    parts.append(text(-(_TOP + bottom) / 2, 11, y_label, more='transform="rotate(-90)"'))
    parts += [text(place(x, ys[0])[0], bottom + 16, f"{x:g}") for x in xs]
    for y in ys:
        level = place(xs[0], y)[1]
        parts.append(f'<path d="M{_LEFT} {level}H{right}" stroke="currentColor" opacity="0.15"/>')
        parts.append(text(_LEFT - 6, level + 4, f"{y:g}", "end"))
    for number, (name, line) in enumerate(lines.items()):
        points = [",".join(map(str, place(*point))) for point in line]
        style, legend = (
            f'fill="none" stroke-linecap="round" {_STROKES[number]}',
            _LEFT + 110 * number,
        )
        parts.append(f'<path d="M{points[0]}L{" ".join(points)}" {style}/>')
        parts += [f'<path d="M{legend} 10h22" {style}/>', text(legend + 28, 14, name, "start")]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" y="{top}"'
        f' width="{WIDTH}" height="{HEIGHT}" role="img"'
        f' aria-label="{html.escape(f"{y_label} by {x_label}")}" fill="currentColor"'
        f' font-family="sans-serif" font-size="12">{"".join(parts)}</svg>'
    )


def sheet(plots: Mapping[str, Points], x_label: str, y_label: str = "loss") -> str:
    """A file of plots, one below the other."""
    parts = [
        line_plot({name: points}, x_label, y_label, top=number * HEIGHT)
        for number, (name, points) in enumerate(plots.items())
    ]
    size = f'width="{WIDTH}" height="{HEIGHT * len(plots)}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size}><rect {size}'
        f' fill="white"/>{"".join(parts)}</svg>\n'
    )


def _ticks(values: Sequence[float]) -> list[float]:
    """Round numbers that span the values, and at least two whole ones."""
    low, high = math.floor(min(values)), max(math.ceil(max(values)), math.floor(min(values)) + 1)
    power = 10 ** math.floor(math.log10((high - low) / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 6)
    return [
        round(n * step, 6)
        for n in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    ]
