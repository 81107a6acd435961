"""A stranger's file as footage, at a bounded cost."""

from pathlib import Path

from datasets.footage import Footage
from datasets.importing import import_sources
from datasets.options import DEFAULT_SIZE, ImportOptions
from datasets.rewrite import derived
from datasets.sources import open_sources
from utils.files import stamp
from utils.progress import Report, silent
from workflows.choices import MAX_FPS

MAX_MINUTES = 10


def open_upload(path: Path, report: Report = silent) -> Footage:
    seconds = 60 * MAX_MINUTES

    def make(cache: Path) -> None:
        options = ImportOptions(size=DEFAULT_SIZE, end=f"{seconds}s")
        import_sources(open_sources(path), cache, options, report, most_frames=seconds * MAX_FPS)

    footage = Footage(derived("uploads", stamp(path), make), name=path.name)
    if len(footage) / footage.fps > seconds - 1 or len(footage) == seconds * MAX_FPS:
        used = (
            f"Only the first {len(footage) / footage.fps / 60:.3g} minutes of {path.name} are used."
        )
        footage.facts.note = f"{footage.facts.note} {used}".strip()
    return footage
