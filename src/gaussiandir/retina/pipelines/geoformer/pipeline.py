"""Coarse matches, RANSAC, matches guided by its homography, fine refinement, and a last fit."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from gaussiandir.errors import NoReliableMatch
from gaussiandir.photograph import Matches, Photograph, PointMap, flattened
from gaussiandir.progress import Progress
from gaussiandir.retina.pipelines.alignment import Alignment, Choice, Pipeline
from gaussiandir.retina.pipelines.geoformer.network import (
    FINE_STRIDE,
    SHIPPED,
    WORKING_SIZE,
    Features,
    GeoFormer,
    log_confidence,
    mutual_best,
    read_network,
    window_offsets,
)
from gaussiandir.retina.pipelines.matches import Frame, Homography, Polynomial, consensus, require_matches, trimmed
from gaussiandir.torch_device import chosen_device, explaining_gpu_memory

# The first is low because RANSAC follows it, and needs matches from all over a poor photograph.
_COARSE_THRESHOLD, _GUIDED_THRESHOLD = 0.02, 0.1
_FINE_THRESHOLD = 0.1
# In working pixels.
_COARSE_TOLERANCE = 8.0
_FINAL_TOLERANCES = [11.0, 6.0, 4.0, 3.0, 2.0, 2.0]
_FRAME = Frame(np.full(2, WORKING_SIZE / 2), WORKING_SIZE / 2)
_LEAST_MATCHES = 12


def load(choice: Choice) -> Pipeline:
    device = chosen_device(choice.settings.device)
    path = SHIPPED if choice.model is None else Path(choice.model)
    return partial(_aligned, read_network(path).to(device), path.name, choice.settings.last_fit)


def _aligned(
    network: GeoFormer, name: str, last_fit: str, fixed: Photograph, moving: Photograph, progress: Progress
) -> Alignment:
    progress = progress.part(0, 1, "Matching with GeoFormer")
    views = fixed.view(WORKING_SIZE), moving.view(WORKING_SIZE)
    with torch.inference_mode(), explaining_gpu_memory("Use the cpu device."):
        features = network.described(np.stack([flattened(v) for v in views]), np.stack([v.mask for v in views]))
        progress.reach(0.3)
        fine, counts = _matched(network, features[0], features[1], progress)
    agreeing = _agreeing(fine)
    kept = Matches(views[0].to_photograph(agreeing.fixed), views[1].to_photograph(agreeing.moving))
    progress.reach(1)
    flat, details = _least_squares(kept), {"model": name, **counts, "kept_matches": len(kept)}
    if last_fit == "homography":
        return Alignment(flat, kept, details)
    centre, corner = views[0].to_photograph(np.array([_FRAME.centre, _FRAME.centre + _FRAME.radius]))
    return Alignment(_curved(kept, Frame(centre, float(np.mean(corner - centre))), flat), kept, details)


def _matched(
    network: GeoFormer, fixed: Features, moving: Features, progress: Progress
) -> tuple[Matches, dict[str, int]]:
    if min(len(fixed.places), len(moving.places)) < _LEAST_MATCHES:
        raise NoReliableMatch("one of the photographs shows too little retina")
    fixed, moving = network.attended(fixed, moving)
    cells, coarse = _coarse_matches(fixed, moving, _COARSE_THRESHOLD)
    geometry, _ = consensus(coarse, "homography", _COARSE_TOLERANCE, _LEAST_MATCHES)
    anchors = cells[coarse.misses(geometry) < _COARSE_TOLERANCE]
    progress.reach(0.5)
    _, guided = _coarse_matches(*network.guided(fixed, moving, anchors, geometry(fixed.places)), _GUIDED_THRESHOLD)
    progress.reach(0.8)
    fine = _refined(network, fixed, moving, guided)
    counts = {"coarse": len(coarse), "anchor": len(anchors), "guided": len(guided), "fine": len(fine)}
    return fine, {f"{stage}_matches": count for stage, count in counts.items()}


def _coarse_matches(fixed: Features, moving: Features, threshold: float) -> tuple[np.ndarray, Matches]:
    cells = mutual_best(log_confidence(fixed, moving), threshold)
    return cells, Matches(fixed.places[cells[:, 0]], moving.places[cells[:, 1]])


def _refined(network: GeoFormer, fixed: Features, moving: Features, matches: Matches) -> Matches:
    require_matches(matches, _LEAST_MATCHES)
    chances = network.window_scores(fixed, moving, matches.fixed, matches.moving).exp().cpu().numpy()
    offsets = window_offsets()
    # The mean over the whole window would lean towards its centre.
    peak = chances * (np.abs(offsets - offsets[chances.argmax(axis=1), None]).max(axis=2) <= FINE_STRIDE)
    refined = Matches(matches.fixed, matches.moving + peak @ offsets / peak.sum(axis=1, keepdims=True))
    return refined[chances.max(axis=1) > _FINE_THRESHOLD]


def _agreeing(matches: Matches) -> Matches:
    """Judged by a quadratic, which follows a curved retina. A homography would drop the true matches at the rim."""
    start, _ = consensus(matches, "homography", _FINAL_TOLERANCES[0], _LEAST_MATCHES)
    return trimmed(matches, start, partial(_curved, frame=_FRAME, base=start), _FINAL_TOLERANCES, _LEAST_MATCHES)[1]


def _curved(matches: Matches, frame: Frame, base: PointMap) -> Polynomial:
    return Polynomial.fit(matches, frame, degree=2, base=base, ridge=0.1)


def _least_squares(matches: Matches) -> Homography:
    matrix = cv2.findHomography(matches.fixed, matches.moving)[0]
    if matrix is None:
        raise NoReliableMatch("the points that agree all lie along one line")
    return Homography(matrix)
