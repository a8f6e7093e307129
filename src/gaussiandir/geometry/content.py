"""What a volume's values are, which decides how they are warped and written."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Content:
    kind: str | None = None  # "image", "labels", "vectors" or "tensors"; None if the file does not say
    components: str = "vector"  # NRRD's word for a voxel's several values, or "displacement"
    to_lps: np.ndarray | None = None  # for vectors that are stored along other axes
    segments: tuple[str, ...] = ()  # the header lines of a Slicer segmentation
    reason: str = ""  # how the kind was found, if not from the user
