"""The step as an ONNX graph, which needs no Python."""

import io
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from models.autopilot import Player
from models.world import World
from utils.errors import WorldletError
from utils.frames import resize_frame

_exporting = threading.Lock()  # the exporter keeps its settings in globals


class FlatStep(nn.Module):
    """The step, from the state's parts, the action and the noise; to the next state's parts, the
    picture as uint8 [N, H, W, 3], the reward and the end.
    """

    def __init__(self, world: World) -> None:
        super().__init__()
        check_exportable(world)
        self.networks, self._state = world.networks, type(_blank_state(world))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        *parts, action, noise = inputs
        state, frame, reward, end = self.networks.step(self._state(*parts), action, noise)
        picture = ((frame + 1) * 127.5).round().byte().permute(0, 2, 3, 1)
        return *state, picture, reward, end


def check_exportable(world: World) -> None:
    if not world.exportable:
        raise WorldletError(
            f"{world.name} is of format 1 or TinyWorlds', and cannot be exported. To make a world "
            "that can from one of format 1: python cli.py train FOOTAGE --from WORLD --out NEW"
        )


def state_names(state: Any) -> list[str]:
    return [name.partition("_")[0] for name in state._fields]


def _blank_state(world: World) -> Any:
    context = np.zeros((world.context_length, *world.config.frame_shapes[0], 3), np.uint8)
    return world.start(context, past_actions=[0] * (len(context) - 1)).state


def example_inputs(world: World) -> tuple[Tensor, ...]:
    """Of one dream, at the world's first frame shape."""
    state = _blank_state(world)
    noise = world.networks.dynamics.noise(np.random.default_rng(0), state, 0)
    parts = (*state, torch.zeros(1, dtype=torch.int64), noise)
    return tuple(part.to(world.device).contiguous().clone() for part in parts)


def export_onnx(world: World) -> bytes:
    step, names = FlatStep(world).eval(), state_names(_blank_state(world))
    outputs = *(f"next_{name}" for name in names), "picture", "reward", "end"
    return _to_onnx(step, example_inputs(world), (*names, "action", "noise"), outputs)


class _FlatPlayer(nn.Module):
    """It shrinks a picture of any size as `Autopilot` does, by a matrix for each axis."""

    def __init__(self, player: Player, height: int, width: int) -> None:
        super().__init__()
        self.player = player
        self.rows = _resizing(np.eye(height)[:, :, None].repeat(width, 2), player.side)[:, :, 0].T
        self.columns = _resizing(np.eye(width)[:, None].repeat(height, 1), player.side)[:, 0]

    def forward(
        self, picture_NHW3: Tensor, last_N: Tensor, hidden_NC: Tensor
    ) -> tuple[Tensor, Tensor]:
        small = self.rows @ picture_NHW3.permute(0, 3, 1, 2).float() @ self.columns
        return self.player.act((small + 0.5).floor() / 127.5 - 1, last_N, hidden_NC)


def _resizing(lines_NHW: np.ndarray, side: int) -> Tensor:
    """What becomes of pictures that have one line lit."""
    return torch.from_numpy(
        np.stack([resize_frame(each, side, side) for each in lines_NHW])
    ).float()


def export_player(player: Player, height: int, width: int) -> bytes:
    picture, hidden = torch.zeros(1, height, width, 3).byte(), torch.zeros(1, player.memory_size)
    return _to_onnx(
        _FlatPlayer(player, height, width),
        (picture, torch.zeros(1).long(), hidden),
        ("picture", "last", "hidden"),
        ("logits", "next_hidden"),
    )


def _to_onnx(
    model: nn.Module, inputs: tuple[Tensor, ...], names: Sequence[str], outputs: Sequence[str]
) -> bytes:
    """By tracing, which takes about a second, and so is done before a visitor has pressed Play.
    torch's newer exporter takes six times as long.
    """
    file: Any = io.BytesIO()
    with _exporting, torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that shapes become constants, as they are meant to
        torch.onnx.export(
            model,
            inputs,
            file,
            input_names=names,
            output_names=outputs,
            opset_version=18,
            dynamo=False,
        )
    return file.getvalue()
