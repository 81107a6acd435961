"""The processes that train together under torchrun; without it, just this one."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist

from utils.devices import choose_device
from utils.signals import on_stop

Value = TypeVar("Value")


@dataclass
class Distributed:
    """All but the gradients go over gloo, between the hosts, so that nobody waits for a GPU."""

    device: torch.device
    rank: int = 0
    size: int = 1
    interrupted: bool = False

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def agree(self, *leaders_figures: float) -> tuple[list[float], bool]:
        """The leader's figures, so that one clock decides for all; and whether anyone must stop."""
        if self.size == 1:
            return list(leaders_figures), self.interrupted
        mine = [*(figure * self.leads for figure in leaders_figures), self.interrupted]
        dist.all_reduce(votes := torch.tensor(mine, dtype=torch.float64))
        *figures, stops = votes.tolist()
        return figures, stops > 0

    def take_the_leaders(self, model: torch.nn.Module) -> None:
        """Unlike machines round unlike, so equal gradients do not keep their weights equal."""
        for weight in model.parameters() if self.size > 1 else ():
            dist.broadcast(shared := weight.detach().contiguous(), 0)
            weight.data.copy_(shared)

    def share(self, leaders_value: Value) -> Value:
        """Other machines need no common disk to read what the leader has."""
        values = [leaders_value]
        if self.size > 1:
            dist.broadcast_object_list(values)
        return values[0]

    def gather(self, own: Value) -> list[Value]:
        """The leader gets every rank's."""
        values = [own] * self.size
        if self.size > 1:
            dist.gather_object(own, values if self.leads else None)
        return values


@contextlib.contextmanager
def join_ranks() -> Iterator[Distributed]:
    names = {"RANK": 0, "WORLD_SIZE": 1, "LOCAL_RANK": 0}
    rank, size, local_rank = (int(os.environ.get(*item)) for item in names.items())
    ranks = Distributed(choose_device(), rank, size)
    if size == 1:
        yield ranks
        return
    if ranks.device.type == "cuda":
        ranks.device = torch.device("cuda", local_rank)
        torch.cuda.set_device(ranks.device)
    stdout = os.dup(1)
    try:
        os.dup2(2, 1)  # torch 2.8's gloo announces itself on stdout, which belongs to --json
        dist.init_process_group("cpu:gloo,cuda:nccl" if ranks.device.type == "cuda" else "gloo")
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
    try:
        yield ranks
    finally:
        dist.destroy_process_group()


def stopping_between_steps(ranks: Distributed) -> contextlib.AbstractContextManager:
    """Ctrl-C and SIGTERM only raise a flag, so that no step and no checkpoint is left half done."""
    return on_stop(lambda: setattr(ranks, "interrupted", True))
