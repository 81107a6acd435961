"""Writes frames, one at a time, as a video that browsers play, or as a GIF."""

import contextlib
import io
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from utils.files import replacing

_BT709, _LIMITED_RANGE = 1, 1


@contextlib.contextmanager
def video_writer(
    path: Path, fps: float, comment: str = "", *, archive_crf: float | None = None
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that adds a frame. An archive is 4:4:4; browsers need 4:2:0."""
    gif = path.suffix.lower() == ".gif"
    with replacing(path) as partial, _container(partial, gif, comment) as out:
        stream: Any = out.add_stream(
            "gif" if gif else "libx264", Fraction(fps).limit_denominator(1001)
        )
        coder = stream.codec_context
        coder.pix_fmt = "pal8" if gif else "yuv444p" if archive_crf else "yuv420p"
        coder.thread_count = 1  # so that the same frames give the same file on any machine
        if not gif:
            exact = {"crf": str(archive_crf), "preset": "veryslow", "tune": "psnr"}
            coder.options = exact if archive_crf else {"crf": "14", "preset": "veryfast"}
            coder.colorspace = _BT709
            coder.color_range = _LIMITED_RANGE

        def add(frame: np.ndarray) -> None:
            picture = _with_palette(frame) if gif else _as_yuv(frame, coder.pix_fmt)
            if not coder.is_open:
                coder.width, coder.height = picture.width, picture.height
            out.mux(stream.encode(picture))

        yield add
        out.mux(stream.encode(None))


@contextlib.contextmanager
def _container(path: Path, gif: bool, comment: str) -> Iterator[Any]:
    container_format, options = ("gif", {}) if gif else ("mp4", {"movflags": "+faststart"})
    with av.open(str(path), "w", container_format, options) as out:
        out.metadata["comment"] = comment
        yield out
    if gif and comment:  # FFmpeg writes none, so a comment block goes before the GIF's last byte
        with path.open("r+b") as file:
            file.seek(-1, io.SEEK_END)
            file.write(b"!\xfe%c%b\0;" % (len(comment.encode()), comment.encode()))


def _as_yuv(frame: np.ndarray, layout: str) -> av.VideoFrame:
    even = np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")
    picture = av.VideoFrame.from_ndarray(even, "rgb24")
    return picture.reformat(
        format=layout, dst_colorspace="ITU709", dst_color_range=_LIMITED_RANGE, threads=1
    )


def _with_palette(frame: np.ndarray) -> av.VideoFrame:
    image = Image.fromarray(frame).quantize(255, Image.Quantize.FASTOCTREE)
    colours = np.reshape(image.getpalette() or [], (-1, 3))
    argb = np.full((256, 4), 255, np.uint8)
    argb[: len(colours), 1:] = colours
    return av.VideoFrame.from_ndarray((np.asarray(image), argb), "pal8")  # type: ignore[arg-type]
