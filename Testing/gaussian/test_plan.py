from dataclasses import asdict

import pytest
from support import oblique_grid

from gaussiandir import Settings
from gaussiandir.gaussian.plan import levels, resolved
from gaussiandir.settings import preset_names

LUNG = Settings.from_preset("lung-ct")
FINE, COARSE = oblique_grid((50, 100, 100), (2, 2, 2)), oblique_grid((50, 100, 100), (6, 5, 5))


def stated(settings):
    return {name: value for name, value in asdict(settings).items() if value not in (None, "auto")}.items()


@pytest.mark.parametrize("voxels", [(2, 2, 2), (2.5, 1, 1), (6, 1.2, 1.2), (3.2, 3.2, 3.2)])
def test_the_lung_preset_is_as_written_on_usual_voxels(voxels):
    assert stated(LUNG) <= stated(resolved(LUNG, oblique_grid((50, 100, 100), voxels)))


def test_on_coarse_voxels_it_widens_once_and_keeps_its_reach():
    widened = resolved(LUNG, COARSE)
    assert (widened.spacing, widened.window) == pytest.approx((10, 100 / 6.5))
    assert levels(widened)[0].spacing == pytest.approx(levels(resolved(LUNG, FINE))[0].spacing, rel=0.25)
    assert resolved(widened, COARSE) == widened
    assert resolved(LUNG.updated({"least_spacing": 0}), COARSE).spacing == 6.5


@pytest.mark.parametrize("own", [{"spacing": 6.5}, {"Window": 8}, {"levels": 4}])
def test_values_of_ones_own_are_not_widened_unless_asked(own):
    assert stated(LUNG.updated(own)) <= stated(resolved(LUNG.updated(own), COARSE))
    assert resolved(LUNG.updated(own | {"least-spacing": 2}), COARSE).spacing == pytest.approx(10)


def test_a_setting_overrides_every_recipe():
    plan = resolved(Settings(smoothness=7, prealign="none"), FINE, ["same", "same-ct"])
    assert (plan.smoothness, plan.prealign, plan.intensity_max) == (7, "none", 300)


def test_half_a_range_of_ones_own_does_not_clash_with_a_recipe_s():
    plan = resolved(Settings(intensity_min=500), FINE, ["same", "same-ct"])
    assert (plan.intensity_min, plan.intensity_max) == (500, None)


@pytest.mark.parametrize("name", [name for name in preset_names() if name.startswith("paper")])
def test_the_paper_s_presets_take_no_penalty_or_search_from_a_recipe(name):
    plan = resolved(Settings.from_preset(name), FINE, ["same", "much-motion"])
    assert (plan.volume_stiffness, plan.bone_stiffness, plan.discrete_search) == (0, 0, "off")
