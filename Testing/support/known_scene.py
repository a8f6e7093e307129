"""A small scene whose transform, Gaussians and landmark errors are known exactly. Everything is in RAS."""

import numpy as np
from display_support import add, add_gaussians, add_points, add_volume, as_result, following, grid_transform
from support import oblique_grid

GRID = oblique_grid((40, 52, 62), (2.5, 2.0, 2.0))
LONGEST_SIDE = 124.0
CENTRE = GRID.centre
GRADIENT = np.array([[0.04, 0.02, 0.0], [-0.03, 0.0, 0.02], [0.0, 0.03, -0.02]])
SHIFT = np.array([7.0, -3.0, 1.0])
ERRORS = np.array([0.3, 2.6, 0.1, 4.4, 1.5, 3.2, 0.7, 1.1])


def motion(points):
    return (points - CENTRE) @ GRADIENT.T + SHIFT


def anatomy(points):
    """Stripes about 30 mm apart, from 100 to 900."""
    x, y, z = np.moveaxis(points - CENTRE, -1, 0)
    return (500 + 250 * np.sin(x / 5) + 150 * np.sin(y / 7 + z / 9)).astype(np.float32)


def field(function):
    lattice = GRID.lattice([-16] * 3, 4, np.array(GRID.shape) // 4 + 10)
    return grid_transform(function(lattice.points()), lattice)


class KnownScene:
    def __init__(self, warped=True):
        random, voxels = np.random.default_rng(0), GRID.points()
        self.transform = add("vtkMRMLGridTransformNode", "Result")
        self.transform.SetAndObserveTransformFromParent(field(motion))
        self.fixed_voxels = anatomy(voxels + motion(voxels))
        self.fixed = add_volume(self.fixed_voxels, GRID, "fixed")
        wider = oblique_grid((90, 100, 110), (2.0, 1.8, 1.6), degrees=(-8, 5, 3))
        self.moving = add_volume(anatomy(wider.points()), wider, "moving")
        volumes = {"fixed": self.fixed, "moving": self.moving}
        if warped:
            volumes["warped"] = add_volume(self.fixed_voxels, GRID, "warped")
        for volume in volumes.values():
            volume.GetDisplayNode().SetAutoWindowLevel(False)
            volume.GetDisplayNode().SetWindowLevelMinMax(0, 1020)

        self.centres, self.widths = CENTRE + random.uniform(-35, 35, (60, 3)), random.uniform(6, 14, 60)
        gaussians = add_gaussians(self.centres, self.widths, motion(self.centres), ["lungs"] * 40 + ["body"] * 20)
        self.result = as_result(self.transform, gaussians=gaussians, **volumes)

        self.start = CENTRE + random.uniform(-35, 35, (len(ERRORS), 3))
        self.true = self.start + motion(self.start) + ERRORS[:, None] * [0.6, 0.8, 0]
        self.landmarks = add_points(self.start, "inhale"), add_points(self.true, "exhale")
        self.displays = following(self.result)

    def switch_all_on(self):
        self.displays.set_control_points(True)
        self.displays.set_field_arrows(True)
        self.displays.set_landmark_errors(True, *self.landmarks)
        self.displays.set_intensity_error(True)


def tinted(pixels, channel):
    """Where red (0), green (1) or blue (2) clearly outweighs the other two."""
    pixels = pixels.astype(int)
    return pixels[..., channel] > np.delete(pixels, channel, axis=-1).max(axis=-1) + 60


def coloured(pixels):
    return np.ptp(pixels, axis=-1) > 60
