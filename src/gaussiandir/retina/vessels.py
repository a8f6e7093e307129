"""Showing vessels alone, whatever the exposure, haze or bright lesions. No network is involved."""

from functools import lru_cache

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


def _dark_lines(image: np.ndarray, sigma: float) -> np.ndarray:
    """The curvature across a valley less that along it, so that a round spot gives nothing."""
    smooth = cv2.GaussianBlur(image, (0, 0), sigma)
    xx, yy = (cv2.Sobel(smooth, -1, *order, ksize=1) for order in ((2, 0), (0, 2)))
    xy = cv2.Sobel(smooth, -1, 1, 1, ksize=1) / 4
    return np.minimum(xx + yy, 2 * cv2.magnitude((xx - yy) / 2, xy)) * np.float32(sigma**2)


def valleys(view: View) -> np.ndarray:
    """How far each pixel lies below a closing of the green channel, in multiples of what is usual nearby.

    Unlike a difference from a blur, a closing sees nothing at the edge of a lesion.
    """
    green = cv2.GaussianBlur(view.green, (0, 0), max(view.size / 900, 0.6))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (view.size // 80 * 2 + 1,) * 2)
    depth = np.maximum(cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, disc), 0) * view.mask
    usual = np.square(smoothed_within(np.sqrt(depth), view.mask, view.size / 20))
    return depth / (usual + 0.2 * usual[view.mask].mean() + np.float32(1e-6))


@lru_cache(maxsize=4)
def vessel_map(view: View) -> np.ndarray:
    """From 0 to 1: how much each pixel looks like a vessel. Thick and thin ones come out much alike."""
    dark = -valleys(view)
    sigmas = max(view.size / 600, 1), max(view.size / 300, 1.6)
    lines = np.maximum(*(_dark_lines(dark, sigma) for sigma in sigmas))
    inner = cv2.erode(view.mask.astype(np.uint8), np.ones((5, 5), np.uint8), borderValue=(0,))
    return np.tanh(np.maximum(lines, 0) * np.float32(0.8)) * inner


def shows_vessels(view: View) -> bool:
    """Whether any strong line runs across a tenth of the field of view. Those in noise are short."""
    boxes = cv2.connectedComponentsWithStats((vessel_map(view) > 0.6).astype(np.uint8))[2][1:, 2:4]
    return bool((np.hypot(*boxes.T) > view.size / 10).any())
