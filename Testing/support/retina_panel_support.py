"""What the tests of the Slicer modules for photographs share. Boot the runtime first."""

from functools import cache

import numpy as np
import slicer
import vtk
from batch_support import ROOT
from panel_support import distances, through
from scipy.spatial.transform import Rotation

from gaussiandir.phantoms.fundus import phantom_pair

MODULE = ROOT / "RetinaRegModule" / "RetinaRegModule.py"
SCRIPT = ROOT / "BatchModules" / "RetinaRegCLI.py"
SIZE = 400


@cache
def photographs():
    return phantom_pair(seed=1, size=SIZE)


def placing(spacing, degrees, origin):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix() * spacing, origin
    return matrix


# In different planes, at different resolutions, and one of them left-handed.
OBLIQUE = placing((0.08, 0.11, 1), (20, -30, 50), (5, -7, 30)), placing((0.26, -0.2, 2), (-40, 10, 5), (-60, 20, 3))


def add_photograph(pixels, ijk_to_ras, name):
    kind = "vtkMRMLVectorVolumeNode" if pixels.ndim == 3 else "vtkMRMLScalarVolumeNode"
    return slicer.util.addVolumeFromArray(pixels[None], ijk_to_ras, name, kind)


def add_oblique_pair():
    pair = photographs()
    return add_photograph(pair.fixed, OBLIQUE[0], "Spring"), add_photograph(pair.moving, OBLIQUE[1], "Autumn")


def pixels_to_world(volume):
    own, parent = vtk.vtkMatrix4x4(), vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(own)
    slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(volume.GetParentTransformNode(), None, parent)
    return slicer.util.arrayFromVTKMatrix(parent) @ slicer.util.arrayFromVTKMatrix(own)


def in_world(volume, pixels):
    matrix = pixels_to_world(volume)
    return pixels @ matrix[:3, :2].T + matrix[:3, 3]


def in_pixels(volume, points):
    """With the distance from the photograph's plane, in slices, as a third coordinate."""
    matrix = np.linalg.inv(pixels_to_world(volume))
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def true_errors(transform, fixed, moving):
    """Of each of the pair's landmarks, in pixels. Missing the moving photograph's plane counts too."""
    pair = photographs()
    reached = through(transform.GetTransformFromParent(), in_world(fixed, pair.fixed_points))
    return distances(in_pixels(moving, reached), np.pad(pair.moving_points, [(0, 0), (0, 1)]))
