"""Makes footage as encoders, screen recorders and TinyWorlds write it."""

from fractions import Fraction

import av
import cv2
import h5py
import numpy as np

from datasets.simulators.arcade import EPISODE_FRAMES, Arcade

# name: frames, side, chunk
PUBLISHED = {
    "pong": (108_034, 64, (6753, 4, 4, 1)),
    "pole_position": (5_385, 64, (674, 8, 8, 1)),
    "sonic": (41_242, 64, (2578, 4, 8, 1)),
    "picodoom": (59_785, 64, (3737, 4, 8, 1)),
    "zelda": (72_410, 128, (2263, 8, 8, 1)),
}
WINDOW = (72, 54, 192, 144)  # where `in_window` puts the game


def episode(seed, size=64, action="right"):
    """One shot of a made-up game."""
    game = Arcade(seed, size=size)
    first = game.reset()
    steps = [game.step(game.actions.index(action)) for _ in range(EPISODE_FRAMES - 1)]
    return np.stack([first, *(step.frame for step in steps)])


def scrolling(count, height=64, width=64, *, speed=2, seed=0):
    """A camera panning right over a random mosaic, for as long as asked, without a cut."""
    rng = np.random.default_rng(seed)
    cell = max(2, height // 8)
    tiles = rng.integers(0, 256, (-(-height // cell), 61, 3), np.uint8)
    scene = tiles.repeat(cell, 0).repeat(cell, 1)[:height]
    for t in range(count):
        yield scene.take(np.arange(width) + t * speed, axis=1, mode="wrap")


def numbered(count, side=16):
    """Frames that carry their own number, which `numbers_of` reads back."""
    frames = np.zeros((count, side, side, 3), np.uint8)
    frames[:, 0, 0, :2] = np.stack(np.divmod(np.arange(count), 256), axis=1)
    return frames


def numbers_of(frames):
    return frames[..., 0, 0, 0].astype(int) * 256 + frames[..., 0, 0, 1]


def barred(count):
    """Scrolling frames whose number stands in eight bars, so that it outlasts any codec."""
    frames = np.stack(list(scrolling(count, speed=1)))
    bits = np.arange(count)[:, None] >> np.arange(8) & 1
    frames[:, -4:] = 255 * bits.repeat(8, axis=1)[:, None, :, None]
    return frames


def bars_of(frames):
    step = frames.shape[2] // 8
    return ((frames[:, -1, step // 2 :: step, 1] > 128) @ (1 << np.arange(8))).tolist()


def in_window(frames, *, desktop=(40, 90, 130), title=(225, 225, 228), border=2):
    """A screen recording: the game in a window with a title, on a desktop with a ticking clock."""
    x, y, width, height = WINDOW
    screen = np.empty((240, 320, 3), np.uint8)
    screen[:] = desktop
    screen[y - 16 : y + height + border, x - border : x + width + border] = title
    screen[-16:] = 30
    cv2.putText(screen, "Emulator", (x + 2, y - 4), cv2.FONT_HERSHEY_SIMPLEX, 0.35, (0, 0, 0))
    cv2.circle(screen, (x + width - 8, y - 8), 4, (230, 60, 50), -1)
    for t, frame in enumerate(frames):
        shot = screen.copy()
        shot[y : y + height, x : x + width] = cv2.resize(
            frame, (width, height), interpolation=cv2.INTER_AREA
        )
        cv2.putText(
            shot, f"12:{t // 15 % 60:02}", (280, 236), cv2.FONT_HERSHEY_SIMPLEX, 0.35, (255,) * 3
        )
        yield shot


def write_video(
    path,
    frames,
    *,
    fps=30,
    codec="libx264",
    layout="yuv420p",
    times=None,
    tags=None,
    options=None,
    container_options=None,
    rotation=None,
):
    """`times` are milliseconds, for a variable rate. `tags` are set on the encoder."""
    tags = tags or {}
    with av.open(str(path), "w", options=container_options) as out:
        default = {"crf": "12", "preset": "ultrafast"} if codec == "libx264" else {}
        stream = out.add_stream(codec, Fraction(fps), options=default | (options or {}))
        stream.codec_context.pix_fmt = layout
        for key, value in tags.items():
            setattr(stream.codec_context, key, value)
        if times is not None:
            stream.codec_context.time_base = stream.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(*rotation[:1], hflip=rotation[1])
        for number, frame in enumerate(frames):
            if not number:
                stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
            picture = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(frame), "rgba" if frame.shape[2] == 4 else "rgb24"
            )
            picture = picture.reformat(
                format=layout,
                dst_colorspace="ITU709" if tags.get("colorspace") == 1 else None,
                dst_color_range=tags.get("color_range"),
            )
            if times is not None:
                picture.pts, picture.time_base = times[number], Fraction(1, 1000)
            out.mux(stream.encode(picture))
        out.mux(stream.encode(None))
    return path


def write_tinyworlds(path, frames, chunks=None):
    """A cache as TinyWorlds writes it: only `frames`, LZF, in chunks along time."""
    with h5py.File(path, "w") as file:
        chunks = chunks or (max(1, len(frames) // 16), 4, 8, 1)
        file.create_dataset("frames", data=frames, chunks=chunks, compression="lzf")
    return path


def write_published(path, name, *, shrink=1):
    """A file with a published game's size and chunks; `shrink` divides its length and theirs.

    Every row of chunks repeats the first, so that it is compressed only once.
    """
    count, side, chunk = PUBLISHED[name]
    count, length = count // shrink, -(-chunk[0] // shrink)
    scenes = [episode(seed, side).repeat(4, axis=0) for seed in range(min(8, 1 + length // 128))]
    row = np.resize(np.concatenate(scenes), (length, side, side, 3))
    with h5py.File(path, "w") as file:
        frames = file.create_dataset(
            "frames",
            (count, side, side, 3),
            np.uint8,
            chunks=(length, *chunk[1:]),
            compression="lzf",
        )
        frames[:length] = row
        file.flush()
        corners = [
            (y, x, c)
            for y in range(0, side, chunk[1])
            for x in range(0, side, chunk[2])
            for c in range(3)
        ]
        stored = [frames.id.read_direct_chunk((0, *corner)) for corner in corners]
        for start in range(length, count, length):
            for corner, (mask, data) in zip(corners, stored, strict=True):
                frames.id.write_direct_chunk((start, *corner), data, mask)
    return path
