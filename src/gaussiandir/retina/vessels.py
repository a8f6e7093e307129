"""Showing vessels alone, whatever the exposure, haze or bright lesions. No network is involved."""

import cv2
import numpy as np

from gaussiandir.retina.photograph import View


def smoothed_within(image: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur that takes nothing from outside the mask. A wide one is done on a small copy."""
    side = max(round(len(image) / max(sigma / 2, 1)), 1)
    weights = mask.astype(np.float32)
    total, weight = (
        cv2.GaussianBlur(
            cv2.resize(each, (side, side), interpolation=cv2.INTER_AREA), (0, 0), sigma * side / len(image)
        )
        for each in (image * weights, weights)
    )
    return cv2.resize(total / (weight + 1e-6), image.shape[::-1], interpolation=cv2.INTER_LINEAR)


def flattened(view: View) -> np.ndarray:
    """The green channel's departures from its surroundings, in local standard deviations. Vessels are negative."""
    detail = (view.green - smoothed_within(view.green, view.mask, view.size / 60)) * view.mask
    spread = smoothed_within(np.abs(detail), view.mask, view.size / 20)
    return detail / (1.25 * spread + 0.2 * np.abs(detail).mean() + np.float32(1e-6))
