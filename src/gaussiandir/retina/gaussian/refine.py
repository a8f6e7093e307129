"""What a global model leaves over, fitted with Gaussian control points on the two vessel maps."""

import cv2
import numpy as np

from gaussiandir.gaussian.anatomy.parts import Part
from gaussiandir.gaussian.backends.numba_backend import NumbaBackend
from gaussiandir.gaussian.intensities import Scan
from gaussiandir.gaussian.plan import resolved
from gaussiandir.gaussian.pyramid import Start, fit_field
from gaussiandir.geometry.grid import Volume
from gaussiandir.progress import Progress
from gaussiandir.retina.alignment import PointMap
from gaussiandir.retina.field import pixel_grid
from gaussiandir.retina.patches import Overlay
from gaussiandir.retina.photograph import Photograph
from gaussiandir.settings import Settings

_SIZE = 768
# Lengths are in pixels of that view.
_ENGINE = Settings(
    spacing=48,
    levels=3,
    window=24,
    neighbours=16,
    coarse_steps=50,
    steps=150,
    batch_size=8192,
    translation_rate=0.004,
    smoothness=0.3,
    variance_floor=0.3,
    density_interval=0,
)


def refined(
    fixed: Photograph, moving: Photograph, model: PointMap, seed: int, progress: Progress
) -> tuple[PointMap, int]:
    """The whole map, and the number of Gaussians in it."""
    view, grid = fixed.view(_SIZE), pixel_grid((_SIZE, _SIZE))
    overlay = Overlay(view, moving.view(_SIZE), model)
    region = cv2.erode(overlay.shared.astype(np.uint8), np.ones((9, 9), np.uint8), borderValue=(0,)) > 0
    still, laid, inside = (Volume(image[None], grid) for image in (*overlay.vessels, region))
    part = Part("vessels", Scan(still), Scan(laid), inside, resolved(_ENGINE, grid))
    field = fit_field(part, np.eye(4), NumbaBackend(), np.random.default_rng(seed), progress, Start())

    def fixed_to_moving(points: np.ndarray) -> np.ndarray:
        in_frame = np.pad(view.from_photograph(points).reshape(-1, 2)[:, ::-1], [(0, 0), (1, 0)])
        return model(points + field.at(in_frame)[:, :0:-1].reshape(points.shape) * view.step)

    return fixed_to_moving, len(field.gaussians)
