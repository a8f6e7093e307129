"""A photograph's vessels and optic disc."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
from scipy import ndimage

from gaussiandir.retina.eyeliner.network import VesselNet, network_input
from gaussiandir.retina.photograph import View

SIZE = 640
_BESIDE = 3


@dataclass(frozen=True, eq=False)
class Segmentation:
    """On the view's grid. `vessels` is a probability, and `disc` a mask, which is empty if no disc shows."""

    view: View
    vessels: np.ndarray
    disc: np.ndarray

    @cached_property
    def landmarks(self) -> np.ndarray:
        """Where a keypoint may lie: on or just beside a vessel, and outside the disc, in which vessels move."""
        beside = cv2.dilate(self.vessels, np.ones((2 * _BESIDE + 1,) * 2, np.uint8)) > 0.5
        return beside & self.view.mask & ~self.disc

    def allows(self, points: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(self.landmarks, points.T[::-1], order=0)


def segment(network: VesselNet, view: View) -> Segmentation:
    with torch.inference_mode():
        images = torch.from_numpy(network_input(view))[None].to(network.head.weight.device)
        vessels, disc = network(images)[0].sigmoid().cpu().numpy() * view.mask
    return Segmentation(view, np.ascontiguousarray(vessels), _likeliest_patch(disc))


def _likeliest_patch(probability: np.ndarray) -> np.ndarray:
    """An eye has one disc, but a bright lesion can pass for another."""
    likely = probability > 0.5
    patches = cv2.connectedComponents(likely.astype(np.uint8))[1]
    return likely & (patches == np.bincount(patches.ravel(), (probability * likely).ravel()).argmax())
