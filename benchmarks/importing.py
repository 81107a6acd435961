"""Import of 720p H.264 with a keyframe every 250 frames, beside seeking to each frame with OpenCV.

python -m benchmarks.importing
"""

import itertools
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.processes import alone
from benchmarks.report import table
from datasets import import_footage
from tests.rigs.footage import episode, write_video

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


def main() -> None:
    played = itertools.chain.from_iterable(episode(seed, 256) for seed in itertools.count())
    large = (
        cv2.resize(np.asarray(frame), (1280, 720)) for frame in itertools.islice(played, FRAMES)
    )
    encoding = {"preset": "veryfast", "crf": "23", "g": "250", "sc_threshold": "0"}
    with tempfile.TemporaryDirectory() as folder:
        short = write_video(Path(folder) / "short.mp4", large, options=encoding)
        seeking = alone(seek_each, short)
        plain_rate = len(SOUGHT) / seeking.seconds
        rows = [
            (
                "OpenCV, seeking",
                len(SOUGHT),
                f"{seeking.seconds:.1f}",
                f"{plain_rate:.0f}",
                "1",
                f"{seeking.megabytes:.0f}",
            )
        ]
        for path in (short, repeated(short, Path(folder) / "long.mp4", 10)):
            seconds, megabytes, count = alone(import_all, path)
            rate = count / seconds
            rows.append(
                (
                    "import",
                    count,
                    f"{seconds:.1f}",
                    f"{rate:.0f}",
                    f"{rate / plain_rate:.1f}",
                    f"{megabytes:.0f}",
                )
            )
    table(["method", "frames", "seconds", "frames/s", "times the plain speed", "MB"], rows)


if __name__ == "__main__":
    main()
