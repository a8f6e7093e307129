"""Transforms as one .seq.nrrd file, which Slicer loads as a sequence of grid transforms."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np

from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.sequence_files import Index
from gaussiandir.io.text_headers import nrrd_vector

_DISPLACEMENT_VECTORS = 1006  # NIfTI's intent code, by which Slicer tells transforms from volumes


def write_transform_sequence(fixed_to_moving: Sequence[Transform], index: Index, path: Path) -> None:
    """By hand and frame by frame, because ITK cannot name the axes as Slicer needs them.

    The fields' nodes must lie on one lattice, so that nothing is lost by sampling them on it.
    """
    nodes = _spanning([each.field.grid for each in fixed_to_moving if each.field.grid.free_axes.any()])
    values = index.values or map(str, range(len(fixed_to_moving)))
    lines = [
        "NRRD0005",
        "type: float",
        "dimension: 5",
        "space: left-posterior-superior",
        f"sizes: 3 {' '.join(map(str, nodes.shape[::-1]))} {len(fixed_to_moving)}",
        f"space directions: none {' '.join(map(nrrd_vector, nodes.axes.T[::-1]))} none",
        "kinds: vector domain domain domain list",
        f'labels: "" "" "" "" "{_plain(index.name)}"',
        f'units: "" "" "" "" "{_plain(index.unit)}"',
        "endian: little",
        "encoding: raw",
        f"space origin: {nrrd_vector(nodes.origin)}",
        "measurement frame: (1,0,0) (0,1,0) (0,0,1)",
        f"axis 3 index type:={index.kind}",
        f"axis 3 index values:={' '.join(quote(value, safe='+:/') for value in values)}",
        "displacement field type:=resampling",
        f"intent_code:={_DISPLACEMENT_VECTORS}",
    ]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "\n"]).encode())
        for transform in fixed_to_moving:
            file.write(transform.displacements(nodes).array.astype("<f4", copy=False).data)


def _spanning(grids: Sequence[Grid]) -> Grid:
    starts = np.rint([grids[0].world_to_index(grid.origin) for grid in grids])
    ends = starts + [grid.shape for grid in grids]
    return grids[0].lattice(starts.min(axis=0), 1, ends.max(axis=0) - starts.min(axis=0))


def _plain(text: str) -> str:
    return "".join(letter for letter in text if letter.isprintable() and letter not in '"\\')
