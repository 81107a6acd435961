"""Folders of numbered images, and animated WebP, which FFmpeg cannot read."""

import contextlib
import functools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from datasets.h5 import check_frame_size
from datasets.importing.pictures import Picture, over_black
from utils.errors import WorldletError, cause

IMAGE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".ppm",
    ".pgm",
    ".tga",
    ".avif",
)
IMAGE_FPS = 15.0  # images state no rate; at the default training rate, none of them is skipped
_FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "AVIF", "TGA")


def natural_order(path: Path) -> tuple[list[str | int], str]:
    """A sort key under which frame10 follows frame9."""
    parts = re.split(r"(\d+)", path.stem.lower())
    return [int(part) if number % 2 else part for number, part in enumerate(parts)], path.name


class Images:
    warning, fps = "", IMAGE_FPS

    def __init__(self, paths: Sequence[Path], name: str) -> None:
        self.paths, self.name = paths, name
        self.seconds: float | None = len(paths) / self.fps
        self._size = _rgb_of(paths[0]).shape[1::-1]

    def __iter__(self) -> Iterator[Picture]:
        return map(self._picture, range(len(self.paths)))

    def count(self) -> int:
        return len(self.paths)

    def samples(self) -> Iterator[Picture]:
        return map(self._picture, range(0, len(self.paths), max(1, len(self.paths) // 32)))

    def _picture(self, number: int) -> Picture:
        return Picture(number / self.fps, self._size, functools.partial(self._read, number))

    def _read(self, number: int, _: tuple[int, int]) -> np.ndarray:
        pixels = _rgb_of(self.paths[number])
        if pixels.shape[1::-1] != self._size:
            raise WorldletError(
                f"{self.name} has images of mixed sizes: {self.paths[number].name} is "
                f"{pixels.shape[1]}×{pixels.shape[0]}, but {self.paths[0].name} is "
                f"{self._size[0]}×{self._size[1]}."
            )
        return pixels


class Animation:
    warning, fps = "", IMAGE_FPS
    seconds: float | None = None

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name

    def __iter__(self) -> Iterator[Picture]:
        time = 0.0
        with _opened(self.path) as image:
            for number in range(getattr(image, "n_frames", 1)):
                image.seek(number)
                yield Picture(time, image.size, functools.partial(_itself, _rgb(image)))
                time += image.info.get("duration", 0) / 1000 or 1 / self.fps

    def count(self) -> int:
        with _opened(self.path) as image:
            return getattr(image, "n_frames", 1)

    def samples(self) -> Iterator[Picture]:
        gap = max(1, self.count() // 32)
        return (picture for number, picture in enumerate(self) if number % gap == 0)


def _itself(pixels: np.ndarray, _: tuple[int, int]) -> np.ndarray:
    return pixels


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    known = [name for name in _FORMATS if name in Image.registered_extensions().values()]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # refused just below
            image = Image.open(path, formats=known)
        with image:
            check_frame_size(path.name, *image.size)
            yield image
    except WorldletError:
        raise
    except Image.UnidentifiedImageError:
        raise WorldletError(f"{path.name} is no image.") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise WorldletError(f"The image {path.name} cannot be read: {cause(error)}.") from error


def _rgb_of(path: Path) -> np.ndarray:
    with _opened(path) as image:
        return _rgb(image)


def _rgb(image: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey rather than scale it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        return over_black(np.asarray(image.convert("RGBA")))
    return np.asarray(image.convert("RGB"))
