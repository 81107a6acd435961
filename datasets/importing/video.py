"""Reads a video in order with PyAV, and gives its pictures as a player would show them."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.filter import Graph
from av.format import Flags
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from datasets.h5 import check_frame_size
from datasets.importing.hdr import HLG, PQ, to_ordinary
from datasets.importing.pictures import Picture, Source, head_of, over_black
from utils.errors import WorldletError, cause

_ENDINGS = (
    "mp4 m4v mov mkv webm avi gif apng flv ts mts m2ts mpg mpeg m2v vob ogv wmv asf 3gp y4m h264 "
    "264 h265 265 hevc ivf obu mjpeg mxf nut dv rm"
)
VIDEO_SUFFIXES = tuple(f".{ending}" for ending in _ENDINGS.split())
# Only containers that hold their own data: a playlist would make FFmpeg open other files and URLs.
# Sound formats are here so that they can be refused as what they are.
_CONTAINERS = (
    "mov,matroska,avi,gif,apng,flv,mpegts,mpeg,mpegvideo,ogg,asf,ivf,obu,h264,hevc,m4v,mjpeg,mxf,"
    "nut,dv,rm,yuv4mpegpipe,png_pipe,jpeg_pipe,wav,mp3,flac,aac,aiff"
)
_SCALING = 0x20 | 0x2000 | 0x40000  # swscale: area, full chroma and exact rounding
# Before PyAV 19, a tag that is not UTF-8 is an error unless this is asked for.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)
_MOST_SPOILT = 12  # frames; a keyframe may be many seconds away, and players show those too
Turn = tuple[bool, bool, bool]
_SAMPLED_IN_ORDER = 600  # frames; a longer video is sampled by seeking


class Video(Source):
    def __init__(self, path: Path, name: str, fps: float | None = None) -> None:
        self.path, self.name = path, name
        with self._open() as (container, stream):
            # A raw stream has no container to state a rate, so FFmpeg calls it 25.
            raw = container.format.flags & Flags.no_timestamps.value
            own = stream.codec_context.framerate if raw else stream.average_rate
            self._own_fps = float(own or stream.guessed_rate or 30)
            self.fps, self._forced = fps or self._own_fps, bool(fps)
            self._length = _stated_seconds(container, stream)
            self.seconds = self._length and self._length * self._own_fps / self.fps
            # These store frames in the order of decoding, and no time of showing.
            self._clock = "dts" if container.format.name in ("avi", "asf") else "pts"
            if others := len(_moving_streams(container)) - 1:
                self.add_note(f"Read stream {stream.index} of {name}, and left out {others} more.")
            self._aspect = float(stream.sample_aspect_ratio or 1)
            coded = stream.codec_context
            check_frame_size(name, round(coded.width * self._aspect), coded.height)
            self.pixels = round(coded.width * max(1, self._aspect)) * coded.height

    def __iter__(self) -> Iterator[Picture]:
        done, end, damage = 0, 0.0, _Damage()
        with self._open() as (container, stream):
            frames = _decode(container, stream, damage)
            if unfinished := _is_unfinished_gif(self.path):  # its last frame is only partly there
                frames = (frame for frame, _ in itertools.pairwise(frames))
            for picture, lasts in self._pictures(frames):
                done, end = done + 1, picture.time + lasts
                yield picture
        fault = "its end is missing" if unfinished else damage.at_end
        if not done:
            raise WorldletError(
                f"{self.name} has no frame that can be decoded: {fault or 'it is cut short'}."
            )
        if not fault and not self._forced and end < (self._length or 0) - max(0.25, 4 / self.fps):
            fault = f"it should last {self._length:.1f} s"
        if fault:
            self.warning = (
                f"{self.name} breaks off after {end:.1f} s ({fault}). "
                f"Only its first {done} frames are used."
            )
        elif damage.frames:
            self.warning = f"{self.name} is damaged in places; frames left out: {damage.frames}."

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
            places, length = [0.0], _SAMPLED_IN_ORDER
            gap = max(1, round(frames / 32)) if frames else 10
            if frames > _SAMPLED_IN_ORDER:
                places, length, gap = [frames / self._own_fps * n / 10 for n in range(10)], 17, 8
            for place in places:
                if place:
                    container.seek((container.start_time or 0) + int(place * av.time_base))
                frames_there = _decode(container, stream, _Damage())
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
                raise WorldletError(f"{self.name} {_why_unreadable(self.path)}.") from error
            stack.callback(container.close)
            streams = _moving_streams(container)
            if not streams:
                holds = "only sound" if container.streams.audio else "no video"
                raise WorldletError(f"{self.name} holds {holds}.")
            best = container.streams.best("video")
            stream = best if best in streams else streams[0]
            if stream.codec_context is None:
                raise WorldletError(f"{self.name} uses a video codec that FFmpeg cannot decode.")
            yield container, stream

    def _pictures(self, frames: Iterator[av.VideoFrame]) -> Iterator[tuple[Picture, float]]:
        """Each picture, and how many seconds it stays."""
        reformatter, time, last, turn, lasts = VideoReformatter(), 0.0, None, None, 0.0
        for frame in frames:
            check_frame_size(self.name, frame.width, frame.height)
            ticks = None if self._forced else getattr(frame, self._clock)
            now = None if ticks is None or not frame.time_base else float(ticks * frame.time_base)
            # Where files were joined, the clock may go back.
            time += now - last if now is not None and last is not None and now > last else lasts
            last, turn = now, turn or _turn(frame)
            size = max(1, round(frame.width * self._aspect)), frame.height
            rgb = functools.partial(self._rgb, reformatter, frame, turn)
            stated = frame.duration and frame.time_base and not self._forced
            lasts = float(frame.duration * frame.time_base) if stated else 1 / self.fps  # type: ignore[operator]
            yield Picture(time, size[::-1] if turn[0] else size, rgb), lasts

    def _rgb(
        self, reformatter: VideoReformatter, frame: Any, turn: Turn, size: tuple[int, int]
    ) -> np.ndarray:
        try:
            return _rgb(
                reformatter, _one_field(frame) if frame.interlaced_frame else frame, turn, size
            )
        except av.FFmpegError as error:
            raise WorldletError(
                f"{self.name} has colours that FFmpeg cannot convert ({frame.format.name}, matrix "
                f"{frame.colorspace}, curve {frame.color_trc}). Export it again as BT.709."
            ) from error


def _moving_streams(container: Any) -> list[Any]:
    cover = Disposition.attached_pic
    return [stream for stream in container.streams.video if not stream.disposition & cover]


@dataclass
class _Damage:
    frames: int = 0  # that were left out
    at_end: str = ""  # the last fault, if nothing sound came after it


def _decode(container: Any, stream: Any, damage: _Damage) -> Iterator[av.VideoFrame]:
    """The sound frames. Faults before the first are only a late start."""
    decoder = stream.codec_context
    if {key.lower(): value for key, value in stream.metadata.items()}.get("alpha_mode") == "1":
        # FFmpeg's own VP8 and VP9 decoders drop the transparency.
        decoder = av.CodecContext.create("libvpx-vp9" if decoder.name == "vp9" else "libvpx", "r")
    started, spoilt = False, 0  # frames that build on a damaged one, until the next keyframe

    def packets() -> Iterator[Any]:
        try:
            yield from (packet for packet in container.demux(stream) if packet.size)
        except (av.FFmpegError, EOFError) as error:
            damage.at_end = cause(error)
        yield None  # the decoder still holds a few frames

    for packet in packets():
        try:
            if packet is not None and packet.is_corrupt:
                raise EOFError("its data is damaged or incomplete")
            frames = decoder.decode(packet)
        except (av.FFmpegError, EOFError) as error:
            damage.frames, damage.at_end = damage.frames + started, cause(error)
            spoilt = _MOST_SPOILT * started
            continue
        for frame in frames:
            spoilt = _MOST_SPOILT if frame.is_corrupt else 0 if frame.key_frame else spoilt
            if spoilt and started:
                damage.frames, spoilt = damage.frames + 1, spoilt - 1
                damage.at_end = damage.at_end or "a frame is damaged"
                continue
            started, frame.time_base = True, stream.time_base
            damage.at_end = damage.at_end if packet is None else ""
            yield frame


def _one_field(frame: av.VideoFrame) -> Any:
    """An interlaced frame weaves two moments together."""
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(None, frame.width, frame.height, frame.format, None, frame.time_base)
    graph.link_nodes(source, graph.add("field"), graph.add("buffersink")).configure()
    graph.push(frame)
    return graph.pull()


def _turn(frame: av.VideoFrame) -> Turn:
    """Whether to transpose, then mirror left-right, then top-bottom. PyAV applies none of it."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (False, a < 0, d < 0) if abs(a) >= abs(b) else (True, c < 0, b < 0)


def _rgb(
    reformatter: VideoReformatter, frame: Any, turn: Turn, size: tuple[int, int]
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


def _why_unreadable(path: Path) -> str:
    if (head := head_of(path))[4:8] == b"ftyp":
        return "is cut short or damaged: its index is missing"
    if re.search(rb"#EXTM3U|ffconcat|<MPD|\[playlist\]", head):
        return "is a playlist, not a video"
    return "is no video, or a damaged one" if b"\0" in head else "is text, not a video"
