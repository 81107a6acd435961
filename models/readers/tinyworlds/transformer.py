"""TinyWorlds' space-time transformer. The attributes are named as its checkpoints name them.

A clip is [N, time, patch, width]. No frame looks at a later one, so a caller may keep the
`Past` of some frames and run only those that follow.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

KeysAndValues = tuple[Tensor, Tensor]
Past = list[KeysAndValues]  # of each block's attention along time
_EPSILON = 1e-5


class Sizes(NamedTuple):
    width: int
    heads: int
    hidden: int
    blocks: int
    condition: int = 0  # an action's digits; 0 where there is none


class Norm(nn.Module):
    """RMSNorm; or, under a condition, LayerNorm that the action scales and shifts."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        if sizes.condition:
            film = nn.Linear(sizes.condition, 2 * sizes.width)
            self.to_gamma_beta = nn.Sequential(nn.SiLU(), film)
        else:
            self.rms = nn.RMSNorm(sizes.width, _EPSILON)

    def forward(self, x_NTPE: Tensor, actions_NTA: Tensor | None) -> Tensor:
        if actions_NTA is None:
            return self.rms(x_NTPE)
        film = self.to_gamma_beta(actions_NTA)
        # A clip's first frame has no action that leads into it, and is left as it is.
        film = F.pad(film, (0, 0, x_NTPE.shape[1] - film.shape[1], 0))
        gamma, beta = film[:, :, None].chunk(2, dim=-1)
        return torch.addcmul(beta, F.layer_norm(x_NTPE, x_NTPE.shape[-1:], eps=_EPSILON), 1 + gamma)


class Attention(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.heads, self.norm = sizes.heads, Norm(sizes)
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            nn.Linear(sizes.width, sizes.width) for _ in range(4)
        )

    def forward(
        self, x_NGLE: Tensor, *, causal: bool = False, past: KeysAndValues | None = None
    ) -> tuple[Tensor, KeysAndValues]:
        """Attends along L, within each group G. After a `past`, L is one."""
        queries, keys, values = (
            project(x_NGLE).flatten(0, 1).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        if past:
            mixed = _attend_once(queries, (past[0], keys), (past[1], values))
        else:
            mixed = F.scaled_dot_product_attention(queries, keys, values, is_causal=causal)
        return self.out_proj(mixed.transpose(1, 2).reshape(x_NGLE.shape)), (keys, values)


class SwiGLU(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.w_v, self.w_g = (nn.Linear(sizes.width, sizes.hidden) for _ in range(2))
        self.w_o, self.norm = nn.Linear(sizes.hidden, sizes.width), Norm(sizes)

    def forward(self, x: Tensor) -> Tensor:
        return self.w_o(F.silu(self.w_v(x)) * self.w_g(x))


class Block(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.spatial_attn, self.temporal_attn = Attention(sizes), Attention(sizes)
        self.ffn = SwiGLU(sizes)

    def forward(
        self, x: Tensor, actions: Tensor | None, past: KeysAndValues | None
    ) -> tuple[Tensor, KeysAndValues]:
        x = self.spatial_attn.norm(x + self.spatial_attn(x)[0], actions)
        along_time, seen = self.temporal_attn(
            x.transpose(1, 2).contiguous(), causal=True, past=past
        )
        x = self.temporal_attn.norm(x + along_time.transpose(1, 2), actions)
        return self.ffn.norm(x + self.ffn(x), actions), seen


class Transformer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(sizes) for _ in range(sizes.blocks))

    def forward(
        self, x_NTHWE: Tensor, actions_NTA: Tensor | None = None, past: Past | None = None
    ) -> tuple[Tensor, Past]:
        """Adds the positions first. After a `past`, give one frame."""
        first = past[0][0].shape[2] if past else 0
        x, seen = (x_NTHWE + _positions(x_NTHWE, first)).flatten(2, 3), []
        for number, block in enumerate(self.blocks):
            x, keys_and_values = block(x, actions_NTA, past[number] if past else None)
            seen.append(keys_and_values)
        return x.reshape(x_NTHWE.shape), seen


def _attend_once(
    query: Tensor, keys: tuple[Tensor, Tensor], values: tuple[Tensor, Tensor]
) -> Tensor:
    """One query over the past and itself. For so few keys, the fused kernel is mostly overhead."""
    scores = torch.cat([(query * part).sum(dim=-1).movedim(-1, 0) for part in keys])
    weights = (scores * query.shape[-1] ** -0.5).softmax(dim=0).movedim(0, -1)[..., None]
    earlier = (weights[:, :, :-1] * values[0]).sum(dim=2, keepdim=True)
    return torch.addcmul(earlier, weights[:, :, -1:], values[1])


def _positions(like_NTHWE: Tensor, first_frame: int) -> Tensor:
    """Sinusoids: the channels are shared out among column, row and time."""
    _, frames, rows, columns, width = like_NTHWE.shape
    for_time = width // 3 // 2 * 2
    for_columns = (width - for_time) // 2 // 2 * 2

    def waves(start: int, count: int, channels: int) -> Tensor:
        channel = torch.arange(channels, device=like_NTHWE.device)
        places = torch.arange(start, start + count, device=like_NTHWE.device)[:, None]
        angles = places / 10_000 ** (channel // 2 * 2 / max(channels, 1))
        return torch.where(channel % 2 == 0, angles.sin(), angles.cos())

    parts = (
        waves(0, columns, for_columns),
        waves(0, rows, width - for_time - for_columns)[:, None],
        waves(first_frame, frames, for_time)[:, None, None],
    )
    return torch.cat([part.expand(frames, rows, columns, -1) for part in parts], dim=-1)
