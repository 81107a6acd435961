"""Writes an .npz whose arrays may arrive a row at a time, so that none has to fit in memory."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from utils.files import replacing


class Rows(NamedTuple):
    shape: tuple[int, ...]
    dtype: type
    rows: Iterable[ArrayLike]


def write_npz(path: Path, arrays: dict[str, np.ndarray | Rows], comment: str = "") -> None:
    """The arrays are written in the order given."""
    with (
        replacing(path) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out,
    ):
        out.comment = comment.encode()
        for name, array in arrays.items():
            with out.open(f"{name}.npy", "w", force_zip64=True) as file:
                if isinstance(array, np.ndarray):
                    np.save(file, array, allow_pickle=False)
                    continue
                header = {
                    "descr": np.dtype(array.dtype).str,
                    "fortran_order": False,
                    "shape": array.shape,
                }
                np.lib.format.write_array_header_1_0(file, header)
                for row in array.rows:
                    file.write(np.asarray(row, array.dtype).tobytes())
