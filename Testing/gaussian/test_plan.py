import pytest
from support import oblique_grid

from gaussiandir import Settings
from gaussiandir.gaussian.plan import levels, resolved

LUNG = Settings.from_preset("lung-ct")


@pytest.mark.parametrize("voxels", [(2, 2, 2), (2.5, 1, 1), (6, 1.2, 1.2), (3.2, 3.2, 3.2)])
def test_the_lung_preset_is_as_written_on_usual_voxels(voxels):
    assert resolved(LUNG, oblique_grid((50, 100, 100), voxels)) == LUNG


def test_on_coarse_voxels_it_widens_once_and_keeps_its_reach():
    grid = oblique_grid((50, 100, 100), (6, 5, 5))
    widened = resolved(LUNG, grid)
    assert (widened.spacing, widened.window) == pytest.approx((10, 100 / 6.5))
    assert levels(widened)[0].spacing == pytest.approx(levels(LUNG)[0].spacing, rel=0.25)
    assert resolved(widened, grid) == widened
    assert resolved(LUNG.updated({"least_spacing": 0}), grid).spacing == 6.5


@pytest.mark.parametrize("own", [{"spacing": 6.5}, {"Window": 8}, {"levels": 4}])
def test_values_of_ones_own_are_not_widened_unless_asked(own):
    grid = oblique_grid((50, 100, 100), (6, 5, 5))
    assert resolved(LUNG.updated(own), grid) == LUNG.updated(own)
    assert resolved(LUNG.updated(own | {"least-spacing": 2}), grid).spacing == pytest.approx(10)
