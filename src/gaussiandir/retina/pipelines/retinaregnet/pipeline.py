"""Match deep features, fit a homography, match again on the warped photograph, and fit a cubic."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import cv2
import numpy as np
import torch
import transformers

from gaussiandir import extras
from gaussiandir.photograph import Matches, Photograph, View, flattened
from gaussiandir.progress import Progress
from gaussiandir.retina.pipelines.alignment import Alignment, Choice, Pipeline
from gaussiandir.retina.pipelines.hub import ModelFiles, UnusableModel, opened_model
from gaussiandir.retina.pipelines.matches import Frame, Polynomial, consensus, trimmed
from gaussiandir.retina.pipelines.retinaregnet.matching import Extractor, FeatureMap, control_points, round_trip_matches
from gaussiandir.torch_device import chosen_device, explaining_gpu_memory

_ARCHITECTURES = {"dinov2": "Dinov2Model", "dinov2_with_registers": "Dinov2WithRegistersModel", "vit": "ViTModel"}
_PATCHES_ACROSS = 48
# Earlier layers cannot tell one vessel from another, and later ones cost time without placing a point better.
_DEPTH = 4
DEFAULT_MODEL = "facebook/dinov2-small"
# Tolerances are shares of the view's side. The published ones are pixels of 920.
_FIRST_SIMILARITY, _SECOND_SIMILARITY, _HOMOGRAPHY = 25 / 920, 15 / 920, 8 / 920
# Much less than a cell of the features would keep only the matches that happen to fall on a cell.
_CUBIC = [15 / 920, 9 / 920, 7 / 920, 6 / 920]
_LEAST_MATCHES = 20
_RIDGE = 0.01


@dataclass(frozen=True)
class TransformerExtractor:
    network: Any
    size: int

    @classmethod
    def load(cls, files: ModelFiles, device: torch.device) -> Self:
        config = files.config()
        if (kind := config.get("model_type")) not in _ARCHITECTURES:
            raise UnusableModel(f"its architecture is {kind}, and not {', '.join(_ARCHITECTURES)} or Stable Diffusion")
        shallow = {
            "num_hidden_layers": min(config["num_hidden_layers"], _DEPTH),
            "out_features": None,
            "out_indices": None,
        }
        network = files.network(getattr(transformers, _ARCHITECTURES[kind]), config | shallow)
        if network.config.num_channels != 3 or not isinstance(network.config.patch_size, int):
            raise UnusableModel("it does not take square patches of a colour photograph")
        return cls(network.to(device), _PATCHES_ACROSS * network.config.patch_size)

    def picture(self, view: View) -> np.ndarray:
        return np.dstack([0.7 * flattened(view).clip(-3, 3)] * 3)

    def features(self, picture: np.ndarray, progress: Progress) -> FeatureMap:
        """Four passes, half a patch apart, are woven into a lattice twice as fine as the patches."""
        patch = self.network.config.patch_size
        across = self.size // patch
        padded = torch.from_numpy(np.pad(picture, [(0, patch), (0, patch), (0, 0)])).to(self.network.device)
        options = {"interpolate_pos_encoding": True} if self.network.config.model_type == "vit" else {}
        values = np.empty((2 * across, 2 * across, self.network.config.hidden_size), np.float32)
        for done, (row, column) in enumerate(product((0, 1), repeat=2)):
            progress.reach(done / 4)
            shifted = padded[row * patch // 2 :, column * patch // 2 :][: self.size, : self.size]
            with torch.inference_mode():
                tokens = self.network(shifted.permute(2, 0, 1)[None], **options).last_hidden_state
            # The class token and any registers come before the patches.
            values[row::2, column::2] = tokens[0, -(across**2) :].reshape(across, across, -1).cpu().numpy()
        return FeatureMap(values, patch / 2, (patch - 1) / 2)


def load(choice: Choice) -> Pipeline:
    source, device = choice.model or DEFAULT_MODEL, chosen_device(choice.settings.device)
    with opened_model(source, DEFAULT_MODEL, "model") as files:
        return RetinaRegNet(_extractor(files, device, choice.settings.seed), str(source), choice.settings.seed)


def _extractor(files: ModelFiles, device: torch.device, seed: int) -> Extractor:
    if files.find("config.json").is_file() or not files.find("model_index.json").is_file():
        return TransformerExtractor.load(files, device)
    extras.require("retina-diffusion", "A Stable Diffusion model")
    from gaussiandir.retina.pipelines.retinaregnet.diffusion import DiffusionExtractor

    return DiffusionExtractor.load(files, device, seed)


@dataclass(frozen=True)
class RetinaRegNet:
    extractor: Extractor
    model: str
    seed: int

    def __call__(self, fixed: Photograph, moving: Photograph, progress: Progress) -> Alignment:
        with explaining_gpu_memory("Use the cpu device, or a smaller model."):
            return self._aligned(fixed, moving, progress)

    def _aligned(self, fixed: Photograph, moving: Photograph, progress: Progress) -> Alignment:
        size, features, random = self.extractor.size, self.extractor.features, np.random.default_rng(self.seed)
        here, there = fixed.view(size), moving.view(size)
        flat, picture = flattened(here), self.extractor.picture(there)
        fixed_features = features(self.extractor.picture(here), progress.part(0, 0.3, "Finding deep features"))
        moving_features = features(picture, progress.part(0.3, 0.6, "Finding deep features"))

        progress.part(0.6, 0.65, "Matching points")
        first_points = control_points(flat, here.mask, random)
        first = round_trip_matches(first_points, fixed_features, moving_features, here.mask, there.mask)
        _, first_similar = consensus(first, "similarity", _FIRST_SIMILARITY * size, _LEAST_MATCHES)
        homography, _ = consensus(first_similar, "homography", _HOMOGRAPHY * size)

        warped, covered = (
            cv2.warpPerspective(image, homography.matrix, (size, size), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
            for image in (picture, there.mask.astype(np.float32))
        )
        warped_features = features(warped, progress.part(0.65, 0.95, "Finding deep features again"))
        progress.part(0.95, 1, "Matching points again")
        second_points = control_points(flat, here.mask & (covered > 0.5), random)
        second = round_trip_matches(second_points, fixed_features, warped_features, here.mask, covered > 0.5)
        similarity, second_similar = consensus(second, "similarity", _SECOND_SIMILARITY * size, _LEAST_MATCHES)
        frame = Frame(np.full(2, size / 2), size / 2)
        cubic, kept = trimmed(
            second_similar,
            similarity,
            lambda matches: Polynomial.fit(matches, frame, 3, ridge=_RIDGE),
            [share * size for share in _CUBIC],
            _LEAST_MATCHES,
        )
        return Alignment(
            lambda points: there.to_photograph(homography(cubic(here.from_photograph(points)))),
            Matches(here.to_photograph(kept.fixed), there.to_photograph(homography(kept.moving))),
            {
                "model": self.model,
                "homography": _counts(first_points, first, first_similar),
                "cubic": _counts(second_points, second, second_similar) | {"fitted": len(kept)},
            },
        )


def _counts(points: np.ndarray, returning: Matches, similar: Matches) -> dict[str, int]:
    return {"points": len(points), "after_round_trip": len(returning), "after_geometric_filter": len(similar)}
