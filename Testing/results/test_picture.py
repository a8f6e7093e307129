import numpy as np
import pytest
from matplotlib.image import imread
from support import oblique_grid

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.results.pictures.before_after import before_after_figure, draw_before_after

GRID = oblique_grid()


def blob(grid=GRID, offset=(0, 0, 0), radius=9):
    return Volume(100.0 * (np.linalg.norm(grid.points() - grid.centre - offset, axis=-1) < radius), grid)


def pixels(panel):
    return np.asarray(panel.images[0].get_array())


def where(panel, colour):
    """Millimetres right of and below the panel's centre."""
    rows, columns = np.nonzero((pixels(panel) == colour).all(axis=-1))
    _, width, height, _ = panel.images[0].get_extent()
    shares = (np.array([columns.mean(), rows.mean()]) + 0.5) / pixels(panel).shape[1::-1]
    return (shares - 0.5) * (width, height)


@pytest.mark.parametrize(
    ("order", "signs"), [((0, 1, 2), (1, 1, 1)), ((2, 0, 1), (-1, 1, 1)), ((1, 0, 2), (1, -1, -1))]
)
def test_views_are_radiological_and_true_to_scale_whatever_the_axes(order, signs):
    tilted = oblique_grid((24, 36, 44), degrees=(2, -2, 2))
    grid = Grid(tuple(tilted.shape[axis] for axis in order), tilted.axes[:, order] * signs, np.zeros(3))
    fixed, left_back_and_up = blob(grid, radius=22), blob(grid, (3, 5, 7), radius=12)
    axial, _, coronal, _, sagittal, _ = before_after_figure(fixed, left_back_and_up, fixed).axes
    for panel, expected in ((axial, (3, 5)), (coronal, (3, -7)), (sagittal, (5, -7))):
        np.testing.assert_allclose(where(panel, (1, 1, 1)), expected, atol=0.9)
        assert panel.get_aspect() == 1


def test_slices_find_anatomy_away_from_the_centre_and_colour_only_the_mismatch():
    fixed = blob(offset=(8, 8, 14), radius=6)
    panels = before_after_figure(fixed, blob(offset=(5, 5, 11), radius=6), fixed).axes
    for before, after in zip(panels[::2], panels[1::2], strict=True):
        assert {(1, 0, 1), (0, 1, 0)} <= set(map(tuple, pixels(before).reshape(-1, 3)))
        assert set(map(tuple, pixels(after).reshape(-1, 3))) == {(0, 0, 0), (1, 1, 1)}


def test_hot_voxels_nan_padding_and_other_units_leave_the_picture_alone():
    clean, spoilt = blob(), blob()
    spoilt.array[0, 0, :3] = 1e9, np.nan, np.inf
    spoilt.array[-2:] = -3024
    rescaled = Volume(clean.array / 1000 + 5, GRID)
    expected = pixels(before_after_figure(clean, clean, clean).axes[0])
    np.testing.assert_allclose(pixels(before_after_figure(spoilt, rescaled, rescaled).axes[0]), expected)


def test_a_2d_image_has_one_column_and_is_shown_as_stored():
    grid = Grid((1, 20, 30), np.eye(3)[::-1], np.zeros(3), 2)
    image = blob(grid, (6, -3, 0), radius=4)
    before, _ = before_after_figure(image, image, image).axes
    np.testing.assert_array_equal(pixels(before)[..., 0], image.array[0] / 100)


def test_errors_get_a_panel_of_their_own():
    figure = before_after_figure(blob(), blob(), blob(), errors=(np.array([6.0, 2.0]), np.array([1.0, 0.5])))
    curves = {line.get_label(): line.get_xydata().tolist() for line in figure.axes[6].lines}
    assert curves == {
        "Before: mean 4.00 mm": [[0, 0], [2, 50], [6, 100]],
        "After: mean 0.75 mm": [[0, 0], [0.5, 50], [1, 100]],
    }


@pytest.mark.filterwarnings("error")
def test_a_png_is_written_despite_a_blank_image_and_a_title_like_broken_mathematics(tmp_path):
    blank = Volume(np.full(GRID.shape, np.nan), GRID)
    draw_before_after(tmp_path / "résultat.png", blob(), blank, blob(), title=r"scan $\nonsense_{$ " * 20)
    assert (imread(tmp_path / "résultat.png") == (1, 0, 1, 1)).all(axis=-1).sum() > 1000


def test_images_on_other_grids_are_refused():
    with pytest.raises(InputError, match="different grids"):
        before_after_figure(blob(), blob(oblique_grid(degrees=(0, 0, 0))), blob())
