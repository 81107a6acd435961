"""The processes that train together under torchrun; without it, a team of one."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist

from utils.devices import choose_device


@dataclass
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # among the processes of this machine, which share a disk
    local_size: int = 1
    interrupted: bool = False

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def agree(self, leaders_figure: float) -> tuple[float, bool]:
        """The leader's figure, so that one clock decides for all; and whether anyone must stop."""
        if self.size == 1:
            return leaders_figure, self.interrupted
        mine = [leaders_figure if self.leads else 0, self.interrupted]
        votes = torch.tensor(mine, dtype=torch.float64, device=self.device)
        dist.all_reduce(votes)
        figure, stops = votes.tolist()
        return figure, stops > 0

    def assert_equal(self, figure: float) -> None:
        """Ranks whose weights have drifted apart have trained something else than was asked."""
        if self.agree(figure)[0] != figure:
            raise RuntimeError(f"Rank {self.rank} ended with other weights than rank 0.")

    def share(self, leaders_bytes: bytes) -> bytes:
        """Other machines need no common disk to read what the leader has."""
        if self.size == 1 or not (length := int(self.agree(len(leaders_bytes))[0])):
            return leaders_bytes if self.leads else b""
        data = np.frombuffer(leaders_bytes if self.leads else bytes(length), np.uint8)
        shared = torch.from_numpy(data.copy()).to(self.device)
        dist.broadcast(shared, 0)
        return shared.cpu().numpy().tobytes()


@contextlib.contextmanager
def join_team() -> Iterator[Team]:
    names = {"RANK": 0, "WORLD_SIZE": 1, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
    rank, size, local_rank, local_size = (int(os.environ.get(*item)) for item in names.items())
    team = Team(choose_device(), rank, size, local_rank, local_size)
    if size == 1:
        yield team
        return
    if team.device.type == "cuda":
        team.device = torch.device("cuda", local_rank)
        torch.cuda.set_device(team.device)
    stdout = os.dup(1)
    try:
        os.dup2(2, 1)  # torch 2.8's gloo announces itself on stdout, which belongs to --json
        dist.init_process_group("nccl" if team.device.type == "cuda" else "gloo")
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
    try:
        yield team
    finally:
        dist.destroy_process_group()


@contextlib.contextmanager
def stopping_between_steps(team: Team) -> Iterator[None]:
    """Ctrl-C and SIGTERM only raise a flag, so that no step and no checkpoint is left half done."""

    def flag(*_: object) -> None:
        team.interrupted = True

    in_main_thread = threading.current_thread() is threading.main_thread()
    wanted = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    before = {number: signal.signal(number, flag) for number in wanted}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
