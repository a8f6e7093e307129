"""SuperPoint keypoints, matched by LightGlue, with weights that the user provides."""

import os
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import transformers

from gaussiandir.photograph import Matches, resized
from gaussiandir.retina.pipelines.eyeliner.segmentation import MOST_KEYPOINTS, Segmentation
from gaussiandir.retina.pipelines.hub import UnusableModel, opened_model

_SIZE = 256
_THRESHOLD = 0.1


@dataclass(frozen=True)
class LightGlue:
    network: Any

    @classmethod
    def load(cls, source: str | os.PathLike[str], device: torch.device) -> Self:
        with opened_model(source, "ETH-CVG/lightglue_superpoint", "matcher") as files:
            config = files.config()
            detector = config.get("keypoint_detector_config") or {}
            if config.get("model_type") != "lightglue" or detector.get("model_type", "superpoint") != "superpoint":
                raise UnusableModel("it is not LightGlue with SuperPoint")
            config |= {
                "keypoint_detector_config": detector | {"model_type": "superpoint", "max_keypoints": MOST_KEYPOINTS},
                "filter_threshold": _THRESHOLD,
                # Pruning only saves time, and fails once it has taken away every point of a photograph.
                "depth_confidence": -1.0,
                "width_confidence": -1.0,
            }
            return cls(files.network(transformers.LightGlueForKeypointMatching, config).to(device))

    def __call__(self, fixed: Segmentation, moving: Segmentation) -> tuple[Matches, dict[str, int]]:
        maps = torch.from_numpy(np.stack([resized(each.vessels, (_SIZE, _SIZE)) for each in (fixed, moving)]))
        with torch.inference_mode():
            found = self.network(maps[None, :, None].expand(-1, -1, 3, -1, -1).to(self.network.device))
        # Keypoints come as pixel indices divided by the side, padded to one length; a partner of −1 is none.
        points = (found.keypoints[0].cpu().double().numpy() + 0.5 / _SIZE) * fixed.view.size - 0.5
        real, partners = found.mask[0].cpu().numpy() > 0, found.matches.reshape(found.mask.shape)[0, 0].cpu().numpy()
        paired = real[0] & (partners >= 0) & real[1][partners]
        counts = {"fixed_keypoints": int(real[0].sum()), "moving_keypoints": int(real[1].sum())}
        return Matches(points[0][paired], points[1][partners[paired]]), counts
