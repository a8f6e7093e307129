"""Segment, match keypoints on the vessels, drop those that miss a homography, and fit a thin-plate spline."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gaussiandir.dense.device import chosen_device, explaining_gpu_memory
from gaussiandir.progress import Progress
from gaussiandir.retina.alignment import Alignment, Matches, Pipeline
from gaussiandir.retina.eyeliner.classic import classic_matches
from gaussiandir.retina.eyeliner.network import SHIPPED, VesselNet, read_network
from gaussiandir.retina.eyeliner.segmentation import SIZE, Segmentation, segment
from gaussiandir.retina.models import Frame, ThinPlateSpline
from gaussiandir.retina.outliers import consensus, trimmed
from gaussiandir.retina.photograph import Photograph
from gaussiandir.retina.pipelines import Choice

# Gives matches in the pixels of the vessel maps, and its counts of points.
Matcher = Callable[[Segmentation, Segmentation], tuple[Matches, dict[str, int]]]

_HOMOGRAPHY_TOLERANCE = 8
_SPLINE_TOLERANCES = [8.0, 4.0, 2.5]
_STIFFNESS = 1.0
_LEAST_MATCHES = 12


def load(choice: Choice) -> Pipeline:
    device = chosen_device(choice.settings.device)
    network = read_network(Path(choice.model or SHIPPED)).to(device)
    names = {"model": str(choice.model or "shipped"), "matcher": str(choice.matcher or "SIFT and Lucas-Kanade")}
    if choice.matcher is None:
        return EyeLiner(network, classic_matches, names)
    from gaussiandir.retina.eyeliner.lightglue import LightGlue  # transformers takes seconds to import

    return EyeLiner(network, LightGlue.load(choice.matcher, device), names)


@dataclass(frozen=True)
class EyeLiner:
    network: VesselNet
    matcher: Matcher
    names: dict[str, str]

    def __call__(self, fixed: Photograph, moving: Photograph, progress: Progress) -> Alignment:
        with explaining_gpu_memory("Use the cpu device."):
            progress.part(0, 0.35, "Finding vessels")
            here = segment(self.network, fixed.view(SIZE))
            progress.part(0.35, 0.7, "Finding vessels")
            there = segment(self.network, moving.view(SIZE))
            progress.part(0.7, 0.95, "Matching keypoints")
            matches, counts = self.matcher(here, there)
        progress.part(0.95, 1, "Fitting a spline")
        allowed = matches[here.allows(matches.fixed) & there.allows(matches.moving)]
        homography, agreeing = consensus(allowed, "homography", _HOMOGRAPHY_TOLERANCE, _LEAST_MATCHES)
        frame = Frame(np.full(2, SIZE / 2), SIZE / 2)
        spline, kept = trimmed(
            allowed,
            homography,
            lambda chosen: ThinPlateSpline.fit(chosen, frame, _STIFFNESS),
            _SPLINE_TOLERANCES,
            _LEAST_MATCHES,
        )
        counts |= {
            "matches": len(matches),
            "on_vessels_outside_disc": len(allowed),
            "after_ransac": len(agreeing),
            "fitted": len(kept),
        }
        return Alignment(
            lambda points: there.view.to_photograph(spline(here.view.from_photograph(points))),
            Matches(here.view.to_photograph(kept.fixed), there.view.to_photograph(kept.moving)),
            self.names | counts,
        )
