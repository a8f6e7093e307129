"""Features from a vision transformer, such as DINOv2."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import torch
import transformers

from gaussiandir.progress import Progress
from gaussiandir.retina.hub import ModelFiles, UnusableModel
from gaussiandir.retina.photograph import View
from gaussiandir.retina.retinaregnet.feature_map import FeatureMap
from gaussiandir.retina.vessels import flattened

_ARCHITECTURES = {"dinov2": "Dinov2Model", "dinov2_with_registers": "Dinov2WithRegistersModel", "vit": "ViTModel"}
_PATCHES_ACROSS = 48
# Earlier layers cannot tell one vessel from another, and later ones cost time without placing a point better.
_DEPTH = 4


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
