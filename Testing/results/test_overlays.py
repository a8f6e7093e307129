import numpy as np
from matplotlib.image import imread
from support import oblique_grid

from gaussiandir.geometry.grid import Volume
from gaussiandir.results.pictures.overlays import draw_difference, draw_overlay, white_is_aligned


def test_the_difference_is_a_triangle_with_white_at_its_top():
    shades = white_is_aligned(np.array([1, 0.6, 0.5, 0.2, 0, 3, np.nan]), np.array([0, 0.2, 0.5, 0.6, 1, 0, 0]))
    assert shades.dtype == np.uint8
    assert shades.tolist() == [0, 153, 255, 153, 0, 0, 0]


def test_misalignment_shows_above_and_is_gone_below(tmp_path):
    def shares(name, colour):
        matches = np.abs(imread(tmp_path / name)[..., :3] - colour).max(axis=-1) < 0.05
        return [half.mean() for half in np.array_split(matches, 2)]

    grid = oblique_grid()
    box, larger = np.zeros((2, *grid.shape), np.float32)
    box[6:14, 8:18, 10:21] = larger[3:17, 4:22, 5:26] = 100
    volumes = Volume(larger, grid), Volume(box, grid), Volume(larger, grid)
    draw_overlay(*volumes, tmp_path / "overlay.png")
    draw_difference(*volumes, tmp_path / "difference.png")

    red, yellow = shares("overlay.png", (1, 0, 0)), shares("overlay.png", (1, 1, 0))
    assert red[0] > 0.05
    assert red[1] == 0
    assert yellow[1] > 2 * yellow[0] > 0
    assert shares("overlay.png", (0, 1, 0)) == [0, 0]
    black = shares("difference.png", (0, 0, 0))
    assert black[0] > 0.05 > 0.02 > black[1]
