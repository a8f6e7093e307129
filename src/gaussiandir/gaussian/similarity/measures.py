"""Each similarity, with all that the engine needs to know of it."""

from dataclasses import dataclass

import numpy as np

from gaussiandir.gaussian.backends.interface import (
    GLOBAL_NCC,
    LOCAL_INFORMATION,
    LOCAL_NCC,
    MUTUAL_INFORMATION,
    SQUARED_DIFFERENCES,
)
from gaussiandir.gaussian.intensities import Scan
from gaussiandir.gaussian.sampling import Samples
from gaussiandir.gaussian.similarity.self_similarity import described, descriptors, laid_on
from gaussiandir.geometry.grid import Grid, Volume


@dataclass(frozen=True)
class Similarity:
    """One that compares the intensities themselves."""

    words: str
    loss: int
    across_contrasts: bool = False
    needs_one_scale: bool = False
    least_blur: float = 0  # on coarse levels, in units of the resolution

    def placed(self, moving: Scan, fixed: Grid, affine: np.ndarray) -> Scan:
        """The moving scan on the voxels that its channels are to be computed on."""
        return moving

    def channels(self, image: Volume) -> np.ndarray:
        return image.array[None]

    def described(self, samples: Samples, image: Volume) -> Samples:
        """Samples of the image's intensities, made samples of its channels."""
        return samples


class _SelfSimilarity(Similarity):
    def placed(self, moving: Scan, fixed: Grid, affine: np.ndarray) -> Scan:
        return laid_on(moving, fixed, affine)

    def channels(self, image: Volume) -> np.ndarray:
        return descriptors(image)

    def described(self, samples: Samples, image: Volume) -> Samples:
        return described(samples, image)


SIMILARITIES = {
    "local-ncc": Similarity("local correlation", LOCAL_NCC),
    "ncc": Similarity("global correlation", GLOBAL_NCC),
    "ssd": Similarity("squared differences", SQUARED_DIFFERENCES, needs_one_scale=True),
    # Descriptors look one voxel far, so they see large motion only on larger voxels.
    "mind": _SelfSimilarity("self-similarity (MIND-SSC)", LOCAL_NCC, across_contrasts=True, least_blur=1.2),
    "local-mi": Similarity("local mutual information", LOCAL_INFORMATION, across_contrasts=True),
    "mi": Similarity("mutual information", MUTUAL_INFORMATION, across_contrasts=True),
}
