"""TinyWorlds' three models. Pixels are [N, T, 3, H, W], and digits' values [N, T, H, W, digits]."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.readers.tinyworlds.transformer import Past, Sizes, Transformer
from models.tokenizer import FSQ

PASSES = 10
_FIXED_PER_PASS = 1 / 16  # of the frame; the last pass fixes the rest
_NEVER = -60  # as a logarithm; smaller numbers are slow on a CPU


class Patches(nn.Module):
    def __init__(self, patch: int, width: int) -> None:
        super().__init__()
        self.patch, self.proj = patch, nn.Conv2d(3 * patch**2, width, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        flat = F.pixel_unshuffle(pixels, self.patch).movedim(2, -1)
        return F.linear(flat, self.proj.weight.flatten(1), self.proj.bias)


class Pixels(nn.Module):
    def __init__(self, patch: int, width: int) -> None:
        super().__init__()
        self.patch, self.to_pixels = patch, nn.Conv2d(width, 3 * patch**2, 1)

    def forward(self, x_NTHWE: Tensor) -> Tensor:
        flat = F.linear(x_NTHWE, self.to_pixels.weight.flatten(1), self.to_pixels.bias)
        return F.pixel_shuffle(flat.movedim(-1, 2), self.patch)


class Tokenizer(nn.Module):
    def __init__(self, sizes: Sizes, patch: int, fsq: FSQ) -> None:
        super().__init__()
        self.fsq, self.patch, width = fsq, patch, sizes.width
        self.encoder = nn.ModuleDict(
            {
                "patch_embed": Patches(patch, width),
                "transformer": Transformer(sizes),
                "latent_head": nn.Sequential(nn.LayerNorm(width), nn.Linear(width, fsq.digits)),
            }
        )
        self.decoder = nn.ModuleDict(
            {
                "latent_embed": nn.Linear(fsq.digits, width),
                "transformer": Transformer(sizes),
                "frame_head": Pixels(patch, width),
            }
        )

    def latents(self, pixels: Tensor) -> Tensor:
        patches, transformer, head = self.encoder.values()
        return head(transformer(patches(pixels))[0]).float()

    def encode(self, pixels: Tensor) -> Tensor:
        return self.fsq.quantize(self.latents(pixels))

    def decode(self, values: Tensor) -> Tensor:
        embed, transformer, head = self.decoder.values()
        return head(transformer(embed(values))[0]).float()


class ActionEncoder(nn.Module):
    def __init__(self, sizes: Sizes, patch: int, head_width: int, digits: int) -> None:
        super().__init__()
        self.fsq, self.patch, pair = FSQ(digits, 2), patch, 2 * sizes.width
        head = nn.LayerNorm(pair), nn.Linear(pair, head_width), nn.GELU()
        self.encoder = nn.ModuleDict(
            {
                "patch_embed": Patches(patch, sizes.width),
                "transformer": Transformer(sizes),
                "action_head": nn.Sequential(*head, nn.Linear(head_width, digits)),
            }
        )

    def latents(self, pixels: Tensor) -> Tensor:
        """[N, T - 1, digits]."""
        patches, transformer, head = self.encoder.values()
        frames = transformer(patches(pixels))[0].mean(dim=(2, 3))
        return head(torch.cat([frames[:, :-1], frames[:, 1:]], dim=-1)).float()

    def forward(self, pixels: Tensor) -> Tensor:
        return pack(self.fsq, self.fsq.quantize(self.latents(pixels)))


class Dynamics(nn.Module):
    """`actions_NT` are ids, and entry t leads into frame t + 1."""

    def __init__(self, sizes: Sizes, fsq: FSQ) -> None:
        super().__init__()
        self.fsq, self.action_fsq = fsq, FSQ(sizes.condition, 2)
        self.mask_token = nn.Parameter(torch.zeros(1, 1, 1, fsq.digits))
        self.latent_embed = nn.Linear(fsq.digits, sizes.width)
        self.transformer = Transformer(sizes)
        self.output_mlp = nn.Linear(sizes.width, fsq.vocabulary)

    def remember(self, context: Tensor, actions_NT: Tensor) -> Past:
        actions = unpack(self.action_fsq, actions_NT[:, :-1])
        return self.transformer(self.latent_embed(context), actions)[1]

    def features(self, past: Past, frame_N1HWD: Tensor, actions_NT: Tensor) -> Tensor:
        """[N, patches, width] for the frame after the remembered context; see `output_mlp`."""
        action = unpack(self.action_fsq, actions_NT[:, -1:])
        return self.transformer(self.latent_embed(frame_N1HWD), action, past)[0].flatten(1, 3)

    def plain_features(self, context: Tensor, frame_N1HWD: Tensor, actions_NT: Tensor) -> Tensor:
        """The same, by running the whole clip."""
        clip = self.latent_embed(torch.cat([context, frame_N1HWD], dim=1))
        return self.transformer(clip, unpack(self.action_fsq, actions_NT))[0][:, -1].flatten(1, 2)

    def draw(
        self,
        context: Tensor,
        actions_NT: Tensor,
        noise_KNP: Tensor,
        temperature: float,
        *,
        plain: bool = False,
    ) -> Tensor:
        """The next frame, [N, 1, H, W, digits]. Each pass fixes the patches that are surest."""
        past = None if plain else self.remember(context, actions_NT)
        shape, patches = context[:, :1].shape, noise_KNP.shape[-1]
        frame = self.mask_token.expand(shape).flatten(1, 3).clone()
        rows = torch.arange(len(frame), device=frame.device)[:, None]
        masked = torch.arange(patches, device=frame.device).expand(len(frame), -1)
        for number, noise in enumerate(noise_KNP, 1):
            so_far = frame.view(shape)
            features = (
                self.features(past, so_far, actions_NT)
                if past
                else self.plain_features(context, so_far, actions_NT)
            )
            # Over a large vocabulary, a softmax that is not done in place costs half a pass.
            odds = self.output_mlp(features[rows, masked]).float()
            odds.sub_(odds.amax(dim=-1, keepdim=True)).div_(max(temperature, 1e-3))
            surest = odds.clamp_(min=_NEVER).exp_().sum(dim=-1).argsort(stable=True)
            count = patches if number == len(noise_KNP) else max(1, int(patches * _FIXED_PER_PASS))
            chosen, sums = masked[rows, surest[:, :count]], odds[rows, surest[:, :count]].cumsum(-1)
            tokens = (sums[..., :-1] < noise[rows, chosen, None] * sums[..., -1:]).sum(dim=-1)
            frame[rows, chosen], masked = unpack(self.fsq, tokens), masked[rows, surest[:, count:]]
        return frame.view(shape)


def pack(fsq: FSQ, values: Tensor) -> Tensor:
    return (fsq.round(values) * _place_values(fsq, values)).sum(dim=-1)


def unpack(fsq: FSQ, ids: Tensor) -> Tensor:
    return fsq.values(ids[..., None] // _place_values(fsq, ids) % fsq.levels)


def _place_values(fsq: FSQ, like: Tensor) -> Tensor:
    return fsq.levels ** torch.arange(fsq.digits, device=like.device)
