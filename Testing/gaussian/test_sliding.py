import numpy as np
import pytest
from support import oblique_grid

import gaussiandir
from gaussiandir.gaussian.anatomy.lungs import find_lungs
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import mask_on
from gaussiandir.io.images.itk import image_of
from gaussiandir.phantoms.chest import breathing_phantom
from gaussiandir.phantoms.chest_anatomy import Label


@pytest.fixture(scope="module")
def phantom():
    return breathing_phantom(oblique_grid((92, 92, 124), (3.0, 2.7, 2.8), (4, -3, 8)))


def lungs_of(labels):
    return Volume(np.isin(labels.array, [1, 2, Label.TUMOUR]), labels.grid)


def test_the_lungs_are_found_with_their_tumour_and_without_a_hollow_couch(phantom):
    ct = phantom.fixed.array.copy()
    ct[:, -12:, 15:-15] = 0
    ct[:, -11:-1, 17:-17] = -1000
    found, true = (
        mask_on(find_lungs(Volume(ct, phantom.fixed.grid)), phantom.fixed.grid),
        lungs_of(phantom.fixed_labels).array,
    )
    assert 2 * np.sum(found & true) / (found.sum() + true.sum()) > 0.95
    assert found[phantom.fixed_labels.array == Label.TUMOUR].all()
    assert not found[:, -11:].any()


@pytest.mark.parametrize("masks", [(), ("fixed",), ("fixed", "moving")])
def test_lungs_slide_while_bones_stay_with_or_without_lung_masks(phantom, masks):
    given = {
        f"{role}_mask": image_of(
            Volume(lungs_of(getattr(phantom, f"{role}_labels")).array.astype(np.uint8), phantom.fixed.grid)
        )
        for role in masks
    }
    result = gaussiandir.register(image_of(phantom.fixed), image_of(phantom.moving), preset="lung-ct", **given)
    assert result.status == "ok"
    assert np.linalg.norm(result.fixed_to_moving(phantom.fixed_points) - phantom.moving_points, axis=1).mean() < 0.6
    for label in (Label.BONE, Label.TUMOUR):
        points = phantom.fixed.grid.points()[phantom.fixed_labels.array == label]
        assert np.linalg.norm(result.fixed_to_moving(points) - phantom.fixed_to_moving(points), axis=1).mean() < 1


def test_a_scan_that_is_not_in_hounsfield_units_is_refused(phantom):
    shifted = [image_of(volume) + 1024 for volume in (phantom.fixed, phantom.moving)]
    with pytest.raises(gaussiandir.InputError, match="Hounsfield"):
        gaussiandir.register(*shifted, preset="lung-ct")
