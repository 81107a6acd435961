"""Folders of numbered images, and animated WebP, which FFmpeg cannot read."""

import contextlib
import functools
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from datasets.h5 import check_frame_size
from datasets.importing.pictures import (
    Picture,
    Source,
    over_black,
    refuse_wrapped,
    still,
    white_level,
)
from utils.errors import WorldletError, cause

IMAGE_SUFFIXES = tuple(
    f".{end}"
    for end in ["png", "jpg", "jpeg", "bmp", "webp", "tif", "tiff", "ppm", "pgm", "tga", "avif"]
)
_FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "AVIF", "TGA")


class Images(Source):
    def __init__(self, paths: Sequence[Path], name: str, fps: float | None = None) -> None:
        self.paths, self.name, self.fps_assumed = paths, name, not fps
        self.fps = fps or self.fps
        self.seconds = len(paths) / self.fps
        self._white = self._white_level()
        self._size = self._rgb_of(paths[0]).shape[1::-1]

    def __iter__(self) -> Iterator[Picture]:
        return map(self._picture, range(len(self.paths)))

    def count(self) -> int:
        return len(self.paths)

    def samples(self) -> Iterator[Picture]:
        return map(self._picture, range(0, len(self.paths), max(1, len(self.paths) // 32)))

    def _picture(self, number: int) -> Picture:
        return Picture(number / self.fps, self._size, functools.partial(self._read, number))

    def _read(self, number: int, _: tuple[int, int]) -> np.ndarray:
        pixels = self._rgb_of(self.paths[number])
        if pixels.shape[1::-1] != self._size:
            raise WorldletError(
                f"{self.name} has images of mixed sizes: {self.paths[number].name} is "
                f"{pixels.shape[1]}×{pixels.shape[0]}, but {self.paths[0].name} is "
                f"{self._size[0]}×{self._size[1]}."
            )
        return pixels

    def _rgb_of(self, path: Path) -> np.ndarray:
        with _opened(path) as image:
            return _rgb(image, self._white)

    def _white_level(self) -> int:
        """Deep grey images seldom fill their range."""
        with _opened(self.paths[0]) as first:
            mode = first.mode
        if mode[0] not in "IF":
            return 65535
        brightest = []
        for path in self.paths[:: max(1, len(self.paths) // 32)]:
            with _opened(path) as image:
                brightest.append(np.asarray(image).max())
        if (white := white_level(max(brightest), mode == "F")) not in (1, 255, 65535):
            self.add_note(f"The greys of {self.name} are taken to run from 0 to {white}.")
        return white


class Animation(Source):
    def __init__(self, path: Path, name: str, fps: float | None = None) -> None:
        self.path, self.name, self._forced = path, name, fps
        self.fps = fps or self.fps
        with _opened(path) as image:
            self.pixels = image.width * image.height

    def __iter__(self) -> Iterator[Picture]:
        time = 0.0
        with _opened(self.path) as image:
            for number in range(getattr(image, "n_frames", 1)):
                image.seek(number)
                yield still(time, _rgb(image))
                time += (not self._forced and image.info.get("duration", 0) / 1000) or 1 / self.fps

    def count(self) -> int:
        with _opened(self.path) as image:
            return getattr(image, "n_frames", 1)


def is_animated(path: Path) -> bool:
    with _opened(path) as image:
        return image.format in ("WEBP", "PNG") and getattr(image, "is_animated", False)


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
        refuse_wrapped(path)
        raise WorldletError(f"{path.name} is no image.") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise WorldletError(f"The image {path.name} cannot be read: {cause(error)}.") from error


def _rgb(image: Image.Image, white: int = 65535) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":  # Pillow would clip deep grey rather than scale it
        greys = np.nan_to_num(np.asarray(image) * (255 / white)).round().clip(0, 255)
        image = Image.fromarray(greys.astype(np.uint8))
    if image.has_transparency_data:
        return over_black(np.asarray(image.convert("RGBA")))
    return np.asarray(image.convert("RGB"))
