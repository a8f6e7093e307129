import cv2
import numpy as np
import pytest
from scipy import ndimage

from gaussiandir.photograph import Photograph


def disc(border=0):
    pixels = cv2.circle(np.full((700, 1010), border, np.uint8), (560, 330), 300, 120, cv2.FILLED)
    return cv2.putText(pixels, "OD 45", (10, 40), cv2.FONT_HERSHEY_SIMPLEX, 1, 255 - border, 2)


@pytest.mark.parametrize("border", [0, 255])
def test_the_field_of_view_is_found_beside_lettering(border):
    photograph = Photograph(disc(border))
    assert np.allclose(photograph.centre, (560, 330), atol=3)
    assert photograph.diameter == pytest.approx(600, abs=8)
    assert photograph.shows(np.array([[560, 50], [560, 20], [30, 30], [np.nan, 0]])).tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("size", [150, 384, 800])
def test_a_view_knows_where_its_pixels_came_from(size):
    x, y = np.meshgrid(np.arange(1010), np.arange(700))
    spot = 100 * np.exp(-((x - 471.3) ** 2 + (y - 402.6) ** 2) / 200)
    view = Photograph((disc() + spot).astype(np.float32)).view(size)
    above = np.maximum(view.green - 1.05 * np.median(view.green[view.mask]), 0)
    assert np.allclose(view.to_photograph(np.array(ndimage.center_of_mass(above))[::-1]), (471.3, 402.6), atol=0.15)
