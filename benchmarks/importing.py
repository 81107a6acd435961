"""Import of 720p H.264 with a keyframe every 250 frames, beside seeking to each with OpenCV."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.processes import alone
from benchmarks.report import Options, Row
from datasets import import_footage
from datasets.importing.keylog import MAX_BYTES, MAX_ROWS
from tests.rigs.footage import episode, write_video
from utils.errors import WorldletError

FRAMES = 500
SOUGHT = range(0, FRAMES, 7)  # a sample, as seeking to all of them takes minutes


def seek_each(path: Path) -> None:
    video = cv2.VideoCapture(str(path))
    for number in SOUGHT:
        video.set(cv2.CAP_PROP_POS_FRAMES, number)
        frame = cv2.cvtColor(video.read()[1], cv2.COLOR_BGR2RGB)
        cv2.resize(frame, (64, 64), interpolation=cv2.INTER_AREA)


def import_all(path: Path) -> int:
    return len(import_footage(path, path.with_suffix(".h5")))


def repeated(path: Path, out: Path, times: int) -> Path:
    """The same packets over again, so that only the length differs."""
    with av.open(out, "w") as writer:
        for lap in range(times):
            with av.open(path) as reader:
                source = reader.streams.video[0]
                if not lap:
                    stream = writer.add_stream_from_template(source)
                for packet in reader.demux(source):
                    if packet.pts is not None and packet.dts is not None:
                        later = lap * (source.duration or 0)
                        packet.pts, packet.dts = packet.pts + later, packet.dts + later
                        packet.stream = stream
                        writer.mux(packet)
    return out


def read_keys(video: Path, keys: Path) -> str:
    try:
        import_footage(video, video.with_suffix(".h5"), actions=keys)
    except WorldletError:
        return "refused"
    return "read"


def large_keys(folder: Path) -> Iterator[Row]:
    """Files of the most bytes that are taken: with short rows, and with the most rows."""
    video, keys = write_video(folder / "play.mp4", episode(0, 64)), folder / "keys.csv"
    for rows, tail in ((MAX_BYTES // 9, ""), (MAX_ROWS - 1, ",0" * 4 + ",note é")):
        with keys.open("w", encoding="utf-8") as file:
            file.write("time,a,b" + ",c,up,e,f,note" * bool(tail) + "\n")
            file.writelines(
                f"{n / rows:.{8 if tail else 2}f},{n // 9999 % 2},0{tail}\n"
                for n in range(rows - 1)
            )
        took, megabytes, outcome = alone(read_keys, video, keys)
        figure = f"a CSV of {rows:,} rows: {outcome}"
        yield Row(
            figure, f"{megabytes:.0f} MB, {took:.0f} s", f"{keys.stat().st_size / 1e6:.0f} MB"
        )


def measure(options: Options) -> Iterator[Row]:
    played = itertools.chain.from_iterable(episode(seed, 256) for seed in itertools.count())
    large = (
        cv2.resize(np.asarray(frame), (1280, 720)) for frame in itertools.islice(played, FRAMES)
    )
    encoding = {"preset": "veryfast", "crf": "23", "g": "250", "sc_threshold": "0"}
    with tempfile.TemporaryDirectory() as folder:
        yield from large_keys(Path(folder))
        short = write_video(Path(folder) / "short.mp4", large, options=encoding)
        seeking = alone(seek_each, short)
        plain_rate = len(SOUGHT) / seeking.seconds
        for path in (short, repeated(short, Path(folder) / "long.mp4", 10)):
            took, megabytes, count = alone(import_all, path)
            measured = f"{count / took:.0f} frames/s, {megabytes:.0f} MB"
            yield Row(f"{count:,} frames of 720p", measured, f"{plain_rate:.0f} frames/s seeking")
