"""Reads a video in order with PyAV, and gives its pictures as a player would show them."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from datasets.h5 import check_frame_size
from datasets.importing.hdr import HLG, PQ, to_ordinary
from datasets.importing.pictures import Picture, over_black
from utils.errors import WorldletError, cause

# Only containers that hold their own data: a playlist would make FFmpeg open other files and URLs.
# Sound formats are here so that they can be refused as what they are.
_CONTAINERS = (
    "mov,matroska,avi,gif,apng,flv,mpegts,mpeg,mpegvideo,ogg,asf,ivf,obu,h264,hevc,m4v,mjpeg,mxf,"
    "nut,dv,rm,yuv4mpegpipe,png_pipe,jpeg_pipe,wav,mp3,flac,aac,aiff"
)
_SCALING = 0x20 | 0x2000 | 0x40000  # swscale: area, full chroma and exact rounding
_LONGEST_GAP = 60  # seconds; a longer jump between frames is a fault in the timestamps
# Before PyAV 19, a tag that is not UTF-8 is an error unless this is asked for.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)
_SAMPLED_IN_ORDER = 600  # frames; a longer video is sampled by seeking


class Video:
    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name, self.warning = path, name, ""
        with self._open() as (container, stream):
            self.fps = float(stream.average_rate or stream.guessed_rate or 30)
            self.seconds = _stated_seconds(container, stream)
            self._aspect = float(stream.sample_aspect_ratio or 1)
            coded = stream.codec_context
            check_frame_size(name, round(coded.width * self._aspect), coded.height)

    def __iter__(self) -> Iterator[Picture]:
        done, end, fault = 0, 0.0, ""
        with self._open() as (container, stream):
            frames = _decode(container, stream)
            if _is_unfinished_gif(self.path):  # its last frame is only partly there
                frames, fault = (
                    (frame for frame, _ in itertools.pairwise(frames)),
                    "its end is missing",
                )
            try:
                for picture, lasts in self._pictures(frames):
                    done, end = done + 1, picture.time + lasts
                    yield picture
            except (av.FFmpegError, EOFError) as error:
                fault = cause(error)
        if not done:
            raise WorldletError(
                f"{self.name} has no frame that can be decoded: {fault or 'it is cut short'}."
            )
        if not fault and self.seconds and end < self.seconds - max(0.25, 4 / self.fps):
            fault = f"it should last {self.seconds:.1f} s"
        if fault:
            self.warning = (
                f"{self.name} breaks off after {end:.1f} s ({fault}). "
                f"Only its first {done} frames are used."
            )

    def count(self) -> int:
        """Headers lack or misstate the number of frames, so this counts the packets."""
        total = 0
        with self._open() as (container, stream), contextlib.suppress(av.FFmpegError):
            for packet in container.demux(stream):
                total += packet.size > 0 and not packet.is_discard
        return total

    def samples(self) -> Iterator[Picture]:
        frames = (self.seconds or 0) * self.fps
        with self._open() as (container, stream), contextlib.suppress(av.FFmpegError, EOFError):
            if frames <= _SAMPLED_IN_ORDER:
                places, length, gap = (
                    [0.0],
                    _SAMPLED_IN_ORDER,
                    max(1, round(frames / 32) if frames else 10),
                )
            else:
                places, length, gap = [frames / self.fps * n / 10 for n in range(10)], 17, 8
            for place in places:
                if place:
                    container.seek((container.start_time or 0) + int(place * av.time_base))
                frames_there = _decode(container, stream)
                first = list(itertools.islice(frames_there, 1))  # the keyframe before the place
                began = (container.start_time or 0) / av.time_base
                at = first[0].time - began if place and first and first[0].time else place
                pictures = self._pictures(itertools.chain(first, frames_there))
                for picture, _ in itertools.islice(pictures, 0, length, gap):
                    yield picture._replace(time=at + picture.time)

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(self.path.open("rb"))
                container = av.open(file, "r", container_options=options, **_ANY_TAGS)
            except (av.FFmpegError, OSError) as error:
                raise WorldletError(f"{self.name} {_why_unreadable(self.path, error)}.") from error
            stack.callback(container.close)
            streams = [
                stream
                for stream in container.streams.video
                if not stream.disposition & av.stream.Disposition.attached_pic
            ]
            if not streams:
                holds = "only sound" if container.streams.audio else "no video"
                raise WorldletError(f"{self.name} holds {holds}.")
            if streams[0].codec_context is None:
                raise WorldletError(f"{self.name} uses a video codec that FFmpeg cannot decode.")
            yield container, streams[0]

    def _pictures(self, frames: Iterator[av.VideoFrame]) -> Iterator[tuple[Picture, float]]:
        """Each picture, and how many seconds it stays."""
        reformatter, time, last, turn = VideoReformatter(), 0.0, None, None
        for number, frame in enumerate(frames):
            check_frame_size(self.name, frame.width, frame.height)
            if number:
                gap = -1 if last is None or frame.time is None else frame.time - last
                time += gap if 0 < gap <= _LONGEST_GAP else 1 / self.fps
            last, turn = frame.time, turn or _turn(frame)
            size = max(1, round(frame.width * self._aspect)), frame.height
            rgb = functools.partial(_rgb, reformatter, frame, turn)
            lasts = (
                float(frame.duration * frame.time_base) if frame.duration and frame.time_base else 0
            )
            yield Picture(time, size[::-1] if turn[0] else size, rgb), lasts or 1 / self.fps


def _decode(container: Any, stream: Any) -> Iterator[av.VideoFrame]:
    """Frames up to the first fault. Faults before the first frame are a late start, and skipped."""
    decoder = stream.codec_context
    if {key.lower(): value for key, value in stream.metadata.items()}.get("alpha_mode") == "1":
        # FFmpeg's own VP8 and VP9 decoders drop the transparency.
        decoder = av.CodecContext.create("libvpx-vp9" if decoder.name == "vp9" else "libvpx", "r")
    started = False
    try:
        for packet in container.demux(stream):
            if packet.is_corrupt and started:
                raise EOFError("its data is damaged or incomplete")
            try:
                frames = decoder.decode(packet)
            except av.InvalidDataError:
                if started:
                    raise
                continue
            for frame in frames:
                if frame.is_corrupt and started:
                    raise _Spoilt("a frame is damaged")
                started = True
                yield frame
    except _Spoilt:
        raise
    except (av.FFmpegError, EOFError):
        with contextlib.suppress(av.FFmpegError):  # the decoder still holds a few sound frames
            for frame in itertools.takewhile(
                lambda held: not held.is_corrupt, decoder.decode(None)
            ):
                frame.time_base = stream.time_base
                yield frame
        raise


class _Spoilt(EOFError):
    """A frame came out damaged, so those that the decoder still holds are too."""


def _turn(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """Whether to transpose, then mirror left-right, then top-bottom. PyAV applies none of it."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (False, a < 0, d < 0) if abs(a) >= abs(b) else (True, c < 0, b < 0)


def _rgb(
    reformatter: VideoReformatter, frame: Any, turn: tuple[bool, bool, bool], size: tuple[int, int]
) -> np.ndarray:
    transpose, mirror, flip = turn
    options: dict[str, Any] = {"interpolation": _SCALING, "threads": 1}
    layout = frame.format
    if layout.has_palette or any(part.is_alpha for part in layout.components):
        pixels = over_black(reformatter.reformat(frame, format="rgba", **options).to_ndarray())
    else:
        width, height = size[::-1] if transpose else size
        pixels = reformatter.reformat(frame, width, height, "rgb24", **options).to_ndarray()
    if frame.color_trc in (PQ, HLG):
        pixels = to_ordinary(pixels, frame.color_trc)
    pixels = pixels.swapaxes(0, 1) if transpose else pixels
    return pixels[:: -1 if flip else 1, :: -1 if mirror else 1]


def _stated_seconds(container: Any, stream: Any) -> float | None:
    """How long the picture should last. The container's own figure may be the sound's."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    start = (container.start_time or 0) / av.time_base
    if match := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3]) - start
    if container.duration and len(container.streams) == 1:
        return float(container.duration / av.time_base - start)
    return None


def _is_unfinished_gif(path: Path) -> bool:
    """A GIF states no length, but it ends with a zero byte and, from most encoders, a semicolon."""
    with path.open("rb") as file:
        is_gif = file.read(4) == b"GIF8"
        file.seek(max(0, path.stat().st_size - 8))
        tail = file.read()
    return is_gif and b"\0;" not in tail and not tail.endswith(b"\0")


def _why_unreadable(path: Path, error: Exception) -> str:
    try:
        with path.open("rb") as file:
            head = file.read(512)
    except OSError:
        return f"cannot be read: {cause(error)}"
    if head[4:8] == b"ftyp":
        return "is cut short or damaged: its index is missing"
    if re.search(rb"#EXTM3U|ffconcat|<MPD|\[playlist\]", head):
        return "is a playlist, not a video"
    return "is no video, or a damaged one" if b"\0" in head else "is text, not a video"
