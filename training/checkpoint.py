"""A stage's whole state in one safetensors file: weights, optimisers, pools and progress."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.optim import Optimizer

from utils.errors import WorldletError, cause
from utils.files import replacing


@dataclass
class Progress:
    step: int = 0  # also the loader's position
    seconds: float = 0
    waiting: float = 0  # the part of `seconds` spent waiting for data
    done: bool = False
    history: list[dict[str, float]] = field(default_factory=list)


def save_checkpoint(
    path: Path,
    model: nn.Module,
    optimizers: Sequence[Optimizer],
    states: Sequence[dict[str, Tensor]],
    progress: Progress,
) -> None:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    for number, optimizer in enumerate(optimizers):
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
    for rank, own in enumerate(states):
        tensors |= {f"rank{rank}/{name}": value for name, value in own.items()}
    tensors["progress"] = torch.frombuffer(
        bytearray(json.dumps(vars(progress)).encode()), dtype=torch.uint8
    )
    tensors = {name: value.cpu().contiguous() for name, value in tensors.items()}
    with replacing(path) as partial:
        partial.write_bytes(save(tensors | {"crc32": _checksum(tensors)}))


def load_checkpoint(
    data: bytes,
    path: Path,
    model: nn.Module,
    optimizers: Sequence[Optimizer],
    own_state: nn.Module,
    rank: int,
) -> Progress:
    tensors, progress = _read(data, path)
    parts = {tuple(name.split("/")): value for name, value in tensors.items()}
    weights, own = (
        {key[1]: value for key, value in parts.items() if key[0] == prefix}
        for prefix in ("model", f"rank{rank}")
    )
    model.load_state_dict(weights)
    # Another kind of device has a pool of another size, whose dreams then begin anew.
    if all(own[name].shape == value.shape for name, value in own_state.state_dict().items()):
        own_state.load_state_dict(own)
    for number, optimizer in enumerate(optimizers):
        parameters = optimizer.param_groups[0]["params"]
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in parts.items():
            if key[0] == str(number):
                like = parameters[int(key[1])]
                # The fused optimiser needs its state laid out in memory as the weight is.
                laid_out = (
                    torch.empty_like(like).copy_(value) if value.shape == like.shape else value
                )
                state.setdefault(int(key[1]), {})[key[2]] = laid_out
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    return progress


def read_model(path: Path) -> tuple[dict[str, Tensor], Progress]:
    tensors, progress = _read(path.read_bytes(), path)
    own = {name: value for name, value in tensors.items() if name.startswith("model/")}
    return {name.removeprefix("model/"): value for name, value in own.items()}, progress


def _read(data: bytes, path: Path) -> tuple[dict[str, Tensor], Progress]:
    try:
        tensors = load(data)
        if not tensors.pop("crc32").equal(_checksum(tensors)):
            raise ValueError("its checksum is wrong")
    except (SafetensorError, KeyError, ValueError) as error:
        raise WorldletError(
            f"The checkpoint {path} is damaged: {cause(error)}. Train again into an empty folder."
        ) from error
    return tensors, Progress(**json.loads(tensors.pop("progress").numpy().tobytes()))


def weights_checksum(model: nn.Module) -> int:
    weights = {name: value.cpu() for name, value in model.state_dict().items()}
    return zlib.crc32(_checksum(weights).numpy().tobytes())


def _checksum(tensors: dict[str, Tensor]) -> Tensor:
    return torch.tensor([zlib.crc32(tensors[name].numpy().tobytes()) for name in sorted(tensors)])
