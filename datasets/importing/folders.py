"""Which files of a folder are the footage, and in which order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from utils.errors import WorldletError, cause

# Names of what recorders save beside the frames.
_AUXILIARY = re.compile(
    r"(?<![a-z])(depth|mask|seg|segmentation|label|normal|flow|thumb|thumbnail|preview)s?(?![a-z])"
)
_DOTTED = re.compile(r"(?<![\d.])\d+\.(\d+)(?![\d.])")


def entries(folder: Path) -> list[Path]:
    """Its files and subfolders, but for hidden ones and what the system leaves there."""
    try:
        paths = list(folder.iterdir())
    except OSError as error:
        raise WorldletError(f"The folder {folder} cannot be read: {cause(error)}.") from error
    litter = ("thumbs.db", "desktop.ini", "__macosx")
    return natural_order(p for p in paths if p.name[0] != "." and p.name.lower() not in litter)


def natural_order(paths: Iterable[Path]) -> list[Path]:
    """frame10 follows frame9. So does 1.10 follow 1.9; but 1.15 precedes 1.2 among times, which
    are told by their never ending in a needless zero.
    """
    paths = list(paths)
    fractions = [fraction for path in paths for fraction in _DOTTED.findall(path.stem)]
    counters = any(len(fraction) > 1 and fraction.endswith("0") for fraction in fractions)

    def key(path: Path) -> tuple[list[str | int], str]:
        stem = str(path.with_suffix("") if path.suffix[1:2].isalpha() else path).lower()
        if not counters:
            stem = _DOTTED.sub(lambda time: time[0] + "0" * (20 - len(time[1])), stem)
        parts = re.split(r"(\d+)", stem)
        return [int(part) if n % 2 else part for n, part in enumerate(parts)], path.name

    return sorted(paths, key=key)


def series_of(images: Sequence[Path]) -> list[list[Path]]:
    """The footage among a folder's images. Names that differ in more than their numbers are of
    different series if they repeat each other's numbers, as 007_rgb and 007_depth do.
    """
    numbered = [path for path in images if re.search(r"\d", path.stem)]
    images = numbered if len(numbered) > len(images) / 2 else images
    groups = defaultdict(list)
    for path in images:
        groups[re.sub(r"\d+", "0", path.name.lower())].append(path)
    numbers = {tuple(re.findall(r"\d+", path.stem)) for path in images}
    if images is not numbered or len(numbers) == len(images):
        return [list(images)]
    longest = max(map(len, groups.values()))
    found = [group for _, group in sorted(groups.items()) if len(group) > longest / 10]
    firsts = main_ones([group[0] for group in found])
    twins = {group[0].stem: group for group in found if group[0] in firsts}  # 0.jpg and 0.png
    return list(twins.values())


def main_ones(paths: Sequence[Path]) -> list[Path]:
    """Without depth maps, masks and the like, unless there is nothing else."""
    return [path for path in paths if not _AUXILIARY.search(path.stem.lower())] or list(paths)


def listed(paths: Sequence[Path]) -> str:
    more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
    return ", ".join(path.name for path in paths[:3]) + more
