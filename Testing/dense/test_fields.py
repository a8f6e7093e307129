import numpy as np
import SimpleITK as sitk
from support import oblique_grid
from synthetic import random_field

from gaussiandir.dense.fields import composed
from gaussiandir.dense.guard import region_correlations
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images.itk import image_of
from gaussiandir.io.transforms import to_itk


def test_composition_is_itk_s():
    first, then = random_field(oblique_grid((8, 9, 7)), 0.5), random_field(oblique_grid((12, 9, 10), (4, 3, 5)), 0.4, 1)
    inner, outer, both = (to_itk(Transform(np.eye(4), field)) for field in (first, then, composed(first, then)))
    points = first.grid.points().reshape(-1, 3).tolist()
    expected = [outer.TransformPoint(inner.TransformPoint(point)) for point in points]
    np.testing.assert_allclose([both.TransformPoint(point) for point in points], expected, atol=1e-5)


def test_a_region_s_correlation_is_numpy_s_over_what_lands_inside():
    random = np.random.default_rng(0)
    grids = oblique_grid(), oblique_grid((18, 22, 25), degrees=(3, 8, -5))
    fixed, moving = (Volume(random.random(grid.shape, np.float32), grid) for grid in grids)
    transform = Transform(np.eye(4), random_field(fixed.grid, 0.6))
    warped = sitk.Resample(image_of(moving), image_of(fixed), to_itk(transform), sitk.sitkLinear, -1)
    boxes, expected = np.array([[(0, 0, 0), (12, 14, 16)], [(8, 9, 10), (13, 17, 20)]]), []
    for start, stop in boxes:
        a, b = (values[tuple(map(slice, start, stop))] for values in (fixed.array, sitk.GetArrayFromImage(warped)))
        expected.append(np.corrcoef(a[b >= 0], b[b >= 0])[0, 1])
    np.testing.assert_allclose(region_correlations(fixed, moving, transform, boxes), expected, atol=1e-5)
