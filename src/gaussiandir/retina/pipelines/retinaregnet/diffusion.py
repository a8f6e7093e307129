"""Features from the U-Net of Stable Diffusion 1 or 2, as it looks at a slightly noisy photograph."""

import zlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import diffusers
import numpy as np
import torch
import transformers

from gaussiandir.photograph import View
from gaussiandir.progress import Progress
from gaussiandir.retina.pipelines.hub import ModelFiles, UnusableModel, require_all_weights
from gaussiandir.retina.pipelines.retinaregnet.matching import FeatureMap

SIZE = 920
_TIME_STEP, _UP_BLOCK, _DRAWS = 1, 2, 8


class _Reached(Exception):
    """The rest of the U-Net is its dearest part, and is not needed."""


def _part(files: ModelFiles, architecture: Any, name: str) -> Any:
    weights = files.weights(f"{name}/diffusion_pytorch_model.safetensors")
    if any(weights.parent.glob("*.index.json")):
        raise UnusableModel(f"its {name} has an index of further files, and must be one file")
    if "quantization_config" in files.config(f"{name}/config.json"):
        raise UnusableModel(f"its {name} is quantised")
    network, report = architecture.from_pretrained(
        weights.parent,
        use_safetensors=True,
        local_files_only=True,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    require_all_weights(report)
    return network.float().eval()


def _empty_prompt(files: ModelFiles) -> torch.Tensor:
    folder = files.find("tokenizer/tokenizer_config.json", "tokenizer/*.json", "tokenizer/*.txt").parent
    files.config("tokenizer/tokenizer_config.json")
    tokenizer = transformers.CLIPTokenizer.from_pretrained(folder, local_files_only=True)
    encoder = files.network(transformers.CLIPTextModel, files.config("text_encoder/config.json"), "text_encoder/")
    length = encoder.config.max_position_embeddings
    with torch.inference_mode():
        return encoder(tokenizer("", padding="max_length", max_length=length, return_tensors="pt").input_ids)[0]


@dataclass(frozen=True)
class DiffusionExtractor:
    vae: Any
    unet: Any
    scheduler: Any
    prompt: torch.Tensor
    seed: int
    size: int

    @classmethod
    def load(cls, files: ModelFiles, device: torch.device, seed: int) -> Self:
        if (kind := files.config("model_index.json").get("_class_name")) != "StableDiffusionPipeline":
            raise UnusableModel(f"it is a {kind}, and not Stable Diffusion 1 or 2")
        scheduler = diffusers.DDIMScheduler.from_config(files.config("scheduler/scheduler_config.json"))
        prompt = _empty_prompt(files).to(device)
        vae = _part(files, diffusers.AutoencoderKL, "vae").to(device)
        unet = _part(files, diffusers.UNet2DConditionModel, "unet").to(device)
        if len(unet.up_blocks) <= _UP_BLOCK or unet.config.in_channels != vae.config.latent_channels:
            raise UnusableModel("its U-Net is not shaped like that of Stable Diffusion 1 or 2")
        return cls(vae, unet, scheduler, prompt, seed, SIZE)

    def picture(self, view: View) -> np.ndarray:
        return view.colour.clip(0, 1)

    def features(self, picture: np.ndarray, progress: Progress) -> FeatureMap:
        # The noise differs from picture to picture, or each place would resemble the same place in the other.
        random = torch.Generator().manual_seed(self.seed + zlib.crc32(picture.tobytes()))
        time = torch.tensor([_TIME_STEP], device=self.prompt.device)
        total = torch.zeros(())
        with torch.inference_mode():
            encoded = self.vae.encode(torch.from_numpy(2 * picture - 1).permute(2, 0, 1)[None].to(time.device))
            for draw in range(_DRAWS):
                progress.reach(draw / _DRAWS)
                latent = encoded.latent_dist.sample(random) * self.vae.config.scaling_factor
                noise = torch.randn(latent.shape, generator=random).to(latent)
                total = total + self._up_block(self.scheduler.add_noise(latent, noise, time), time)
        step = self.size / total.shape[-1]
        return FeatureMap((total[0] / _DRAWS).permute(1, 2, 0).contiguous().cpu().numpy(), step, (step - 1) / 2)

    def _up_block(self, latent: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        outputs = []

        def keep(_block: object, _inputs: object, output: torch.Tensor) -> None:
            outputs.append(output)
            raise _Reached

        with self.unet.up_blocks[_UP_BLOCK].register_forward_hook(keep), suppress(_Reached):
            self.unet(latent, time, self.prompt)
        return outputs[0]
