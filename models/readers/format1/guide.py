"""What keeps a long dream a game, beside the networks: new scenery, and what may not be lost."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.readers.format1.album import HELD
from models.readers.format1.backdrop import Backdrop
from models.readers.format1.canvas import DRAW, compose, shift
from models.readers.format1.config import Format1Config
from models.readers.format1.dynamics import Plan
from models.readers.format1.memory import Memory
from models.readers.format1.mirror import Mirror
from models.readers.format1.networks import Format1Networks
from models.readers.format1.scenery import Pages, Scenery

_ANCHORED = 0.5  # with no album, scenery passes behind pixels that have stayed put this surely
_LOOSE = 0.3  # with one, a pixel is scenery if it stayed put in a smaller share of the moves


class Recalled(NamedTuple):
    moved_N3HW: Tensor  # the moved picture, with new scenery in its gap
    scenery_N3HW: Tensor
    shown_N1HW: Tensor  # where that scenery is shown, whatever the networks draw


class Guide:
    """For one batch of dreams. Its searches run on the CPU, wherever the networks do."""

    def __init__(
        self,
        networks: Format1Networks,
        config: Format1Config,
        pages: Pages | None,
        pixels_N3HW: Tensor,
        rng: np.random.Generator,
    ) -> None:
        self._networks, self._config = networks, config
        self._fixtures = pages.fixtures if pages else []
        self._pages = pages = None if config.lane else pages  # a lane's camera stands still
        self._held = networks.album.held / 255
        cover = pages.cover if pages else None
        self._backdrop = Backdrop(cover, _arrays(pixels_N3HW)) if cover else None
        self._sceneries: list[list[Mirror | Scenery]] = [[] for _ in pixels_N3HW]
        for sceneries in self._sceneries:  # where both have some, the album's is shown
            sceneries += [] if config.album.follows or config.lane else [Mirror()]
            sceneries += [Scenery(pages, rng)] if pages else []

    def add_scenery(self, moved: Tensor, motion_N3: Tensor, memory: Memory) -> Recalled:
        pictures, motions = _arrays(moved), motion_N3.cpu().numpy()
        gaps = np.zeros((*pictures.shape[:3], 1), bool)
        hidden = np.zeros_like(gaps)
        if self._backdrop:
            scrolls = self._scrolls(motion_N3)[:, None]
            pictures, hidden = self._backdrop.move(_arrays(memory.pixels_N3HW), motion_N3 * scrolls)
            hidden = hidden & scrolls.cpu().numpy()[..., None, None]
        for n, sceneries in enumerate(self._sceneries):
            for each in sceneries:
                gaps[n] |= each.fill(pictures[n], motions[n])
        scenery, gap = _tensor(pictures, moved), _tensor(gaps, moved)
        if self._pages:
            shown = gap & (self._held < HELD) | _tensor(hidden, moved) & (self._held < _LOOSE)
        else:
            shown = gap & (_anchored(memory) < _ANCHORED)
        return Recalled(scenery.where(gap, moved), scenery, shown)

    def copy_bias(self, motion_N3: Tensor, memory: Memory) -> Tensor:
        """[N, 2, H, W], for keeping and for moving. As the camera moves, the HUD and the player may
        not go along, nor may the scenery stay: one such slip would last for ever.
        """
        if not self._pages:  # all that is known then is what has stayed put in this dream
            anchored = _anchored(memory).clamp(min=0)
            trail = (shift(anchored, motion_N3) - anchored).clamp(min=0)
            return self._config.copy_bias - 3 * torch.cat([torch.zeros_like(trail), trail], dim=1)
        held, scrolls = self._held.expand(len(motion_N3), -1, -1, -1), self._scrolls(motion_N3)
        barred = torch.cat([held < _LOOSE, held.maximum(shift(held, motion_N3)) > HELD], dim=1)
        kept = torch.cat([held > HELD, torch.zeros_like(barred[:, 1:])], dim=1)  # or they fade
        return self._config.copy_bias + (2 * kept - 100 * barred) * scrolls[:, None, None, None]

    def lean(self, plan: Plan, moved: Tensor) -> Plan:
        """A slight pull towards the likest real view keeps straight walls straight."""
        if not (self._pages and self._config.recall):
            return plan
        likest = _tensor(np.stack(list(map(self._pages.likest, _arrays(moved)))), moved)
        distances = self._networks.dynamics.distances(self._networks.tokenizer.encode(likest))
        return plan._replace(leaning_NLDHW=-self._config.recall * distances)

    def overrule(
        self, choice: Tensor, kept: Tensor, recalled: Recalled, drawn: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The choice and the drawn picture, with the recalled scenery and any mended fixture."""
        moved, scenery, shown = recalled
        choice, drawn = choice.masked_fill(shown, DRAW), scenery.where(shown, drawn)
        if not self._fixtures:
            return choice, drawn
        pictures = _arrays(compose(choice, kept, moved, drawn))
        masks = [np.any([each.mend(p) for each in self._fixtures], axis=0) for p in pictures]
        mended = _tensor(np.stack(masks)[..., None], drawn)
        return choice.masked_fill(mended, DRAW), _tensor(pictures, drawn).where(mended, drawn)

    def _scrolls(self, motion_N3: Tensor) -> Tensor:
        return motion_N3[:, :2].any(dim=1) & ((motion_N3[:, 2] == 1) | self._config.album.follows)


def _anchored(memory: Memory) -> Tensor:
    return F.avg_pool2d(memory.anchored_N1HW, 3, 1, 1, count_include_pad=False)


def _arrays(pixels_N3HW: Tensor) -> np.ndarray:
    return pixels_N3HW.movedim(1, -1).cpu().numpy().copy()


def _tensor(pictures_NHWC: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(pictures_NHWC).to(like.device).movedim(-1, 1)
