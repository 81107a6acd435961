"""The step as a graph that needs no Python: for `torch.export`, and as ONNX."""

import logging
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from models.dynamics import State, step
from models.world import World
from utils.errors import WorldletError

STATE = tuple(name.partition("_")[0] for name in State._fields)
INPUTS = (*STATE, "action", "noise")
OUTPUTS = (*(f"next_{name}" for name in STATE), "picture", "reward", "end")


class FlatStep(nn.Module):
    """`step`, from INPUTS to OUTPUTS. The picture is uint8 [N, H, W, 3]."""

    def __init__(self, world: World) -> None:
        super().__init__()
        check_exportable(world)
        self.dynamics, self.tokenizer = world.networks.dynamics, world.networks.tokenizer

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        *parts, action, noise = inputs
        state, frame, reward, end = step(
            self.dynamics, self.tokenizer, State(*parts), action, noise
        )
        picture = ((frame + 1) * 127.5).round().byte().permute(0, 2, 3, 1)
        return *state, picture, reward, end


def check_exportable(world: World) -> None:
    if world.format_version != 2:
        raise WorldletError(
            f"Only a world of format 2 can be exported, and {world.name} is none. To make one of a "
            f"format-1 world: python cli.py train FOOTAGE --from {world.name} --out NEW"
        )


def example_inputs(world: World) -> tuple[Tensor, ...]:
    """Of one dream, at the world's first frame shape."""
    height, width = world.config.frame_shapes[0]
    context = np.zeros((world.context_length, height, width, 3), np.uint8)
    state = world.start(context, past_actions=[0] * (len(context) - 1)).state
    noise = torch.zeros(1, world.fsq.levels, *state.values_NTDHW.shape[2:])
    parts = (*state, torch.zeros(1, dtype=torch.int64), noise)
    return tuple(part.to(world.device).contiguous().clone() for part in parts)


def export_program(world: World) -> torch.export.ExportedProgram:
    with torch.no_grad():
        return torch.export.export(FlatStep(world).eval(), example_inputs(world))


def export_onnx(world: World) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about torch's own insides
        program = torch.onnx.export(
            export_program(world), input_names=INPUTS, output_names=OUTPUTS, verbose=False
        )
    assert program
    return bytes(program.model_proto.SerializeToString())
