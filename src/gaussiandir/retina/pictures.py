"""Pictures of two registered photographs, as 8-bit RGB arrays. Points are (x, y) pixels."""

import cv2
import numpy as np

_SQUARES = 10
_BLEND_SIZE = 400
_PANEL_ROWS = 900
_MOST_LINES = 40
_SHIFT = 4


def shown(pixels: np.ndarray) -> np.ndarray:
    """Deeper pixels are stretched, as cameras seldom fill all their bits."""
    if pixels.dtype != np.uint8:
        sample = pixels[::4, ::4]
        low, high = min(float(sample.min()), 0), float(np.percentile(sample, 99.9))
        scale = np.float32(255 / (high - low) if high > low else 1)
        pixels = np.rint(np.clip((pixels - np.float32(low)) * scale, 0, 255)).astype(np.uint8)
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def checkerboard(fixed: np.ndarray, warped: np.ndarray) -> np.ndarray:
    """The top left square is the fixed photograph's."""
    side = -(-max(fixed.shape[:2]) // _SQUARES)
    rows, columns = (np.arange(count) // side % 2 == 1 for count in fixed.shape[:2])
    return cv2.copyTo(warped, (rows[:, None] ^ columns).view(np.uint8), fixed.copy())


def mosaic(fixed: np.ndarray, warped: np.ndarray, fixed_outline: np.ndarray, warped_outline: np.ndarray) -> np.ndarray:
    """Two photographs on one canvas. Each fades out towards its outline, where the other goes on."""
    small = np.ceil(np.array(fixed.shape[1::-1]) * _BLEND_SIZE / max(fixed.shape)).astype(int)
    first, second = (
        _depth((outline + 0.5) * small / fixed.shape[1::-1] - 0.5, small) for outline in (fixed_outline, warped_outline)
    )
    share = cv2.resize(first / (first + second), fixed.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    return cv2.blendLinear(fixed, warped, share, 1 - share)


def _depth(outline: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The distance inside an outline. It dwindles outside, so that the nearer photograph supplies the border."""
    mask = np.zeros(size[::-1] + 2, np.uint8)
    cv2.fillPoly(mask[1:-1, 1:-1], [_fixed_point(outline)], (1,), shift=_SHIFT)
    inside, outside = (cv2.distanceTransform(each, cv2.DIST_L2, 5)[1:-1, 1:-1] for each in (mask, 1 - mask))
    return inside + (1 + np.minimum(outside, _BLEND_SIZE)) ** -3


def matches_picture(
    fixed: np.ndarray, moving: np.ndarray, fixed_points: np.ndarray, moving_points: np.ndarray
) -> np.ndarray:
    """Side by side, fixed on the left. Every match has a dot in each, and a few from top to bottom have a line."""
    panels, places, left = [], [], 0
    for pixels, points in ((fixed, fixed_points), (moving, moving_points)):
        scale = _PANEL_ROWS / max(len(pixels), pixels.shape[1] / 2)
        panel = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        panels.append(np.pad(panel, [(0, _PANEL_ROWS - len(panel)), (0, 0), (0, 0)]))
        places.append(_fixed_point((points + 0.5) * scale - 0.5 + (left, 0)))
        left += panel.shape[1]
    picture = np.hstack(panels)
    pairs = np.stack(places, axis=1)[np.argsort(fixed_points[:, 1])].tolist()
    for start, end in pairs[:: len(pairs) // _MOST_LINES + 1]:
        cv2.line(picture, start, end, (255, 255, 255), 1, cv2.LINE_AA, _SHIFT)
    for place in np.concatenate(places).tolist():
        cv2.circle(picture, place, 2 << _SHIFT, (0, 255, 255), cv2.FILLED, cv2.LINE_AA, _SHIFT)
    return picture


def _fixed_point(points: np.ndarray) -> np.ndarray:
    return np.rint(points * 2**_SHIFT).astype(np.int32)
