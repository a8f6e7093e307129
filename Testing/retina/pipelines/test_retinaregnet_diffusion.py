import json
import shutil

import diffusers
import numpy as np
import pytest
import torch
import transformers

from gaussiandir import extras
from gaussiandir.errors import InputError
from gaussiandir.phantoms.fundus import phantom
from gaussiandir.photograph import Photograph
from gaussiandir.progress import Progress
from gaussiandir.retina.pipelines.alignment import Choice, load_pipeline
from gaussiandir.retina.pipelines.retinaregnet import diffusion
from gaussiandir.retina.settings import RetinaSettings


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Stable Diffusion's own blocks, a few channels wide."""
    torch.manual_seed(0)
    folder, narrow = tmp_path_factory.mktemp("diffusion"), {"norm_num_groups": 2, "layers_per_block": 1}
    text = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    parts = {
        "unet": diffusers.UNet2DConditionModel(
            block_out_channels=(8, 12, 16, 16), cross_attention_dim=8, attention_head_dim=1, **narrow
        ),
        "vae": diffusers.AutoencoderKL(
            3, 3, ("DownEncoderBlock2D",) * 4, ("UpDecoderBlock2D",) * 4, (4,) * 4, **narrow
        ),
        "scheduler": diffusers.PNDMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear"),
        "text_encoder": transformers.CLIPTextModel(transformers.CLIPTextConfig(vocab_size=2, **text)).eval(),
    }
    for name, part in parts.items():
        part.save_pretrained(folder / name)
    (folder / "tokenizer").mkdir()
    (folder / "tokenizer/vocab.json").write_text(json.dumps({"<|startoftext|>": 0, "<|endoftext|>": 1}))
    (folder / "tokenizer/merges.txt").write_text("#version: 0.2\n")
    (folder / "tokenizer/tokenizer_config.json").write_text("{}")
    (folder / "model_index.json").write_text(json.dumps({"_class_name": "StableDiffusionPipeline"}))
    return folder, parts


def load(folder):
    return load_pipeline(Choice(RetinaSettings(method="retinaregnet", device="cpu"), folder))


def test_features_are_the_mean_of_eight_draws_of_the_third_up_block_at_time_step_one(saved, monkeypatch, capfd):
    folder, parts = saved
    # As at 920 px, the latent's side is odd.
    monkeypatch.setattr(diffusion, "SIZE", 88)
    capfd.readouterr()
    extractor, calls = load(folder).extractor, []
    assert capfd.readouterr() == ("", "")
    picture = extractor.picture(Photograph(phantom(0, 128).pixels).view(88))
    with extractor.unet.register_forward_pre_hook(lambda _, inputs: calls.append(inputs[:2])):
        found = extractor.features(picture, Progress())
    assert [time.item() for _, time in calls] == [1] * 8
    assert not torch.equal(calls[0][0], calls[1][0])
    assert (found.values.shape, found.step, found.origin) == ((11, 11, 12), 8, 3.5)

    outputs = []
    with torch.no_grad(), parts["unet"].up_blocks[2].register_forward_hook(lambda *call: outputs.append(call[2])):
        prompt = parts["text_encoder"](torch.tensor([[0] + [1] * 76]))[0]
        parts["unet"](torch.cat([latent for latent, _ in calls]), 1, prompt.expand(8, -1, -1))
    np.testing.assert_allclose(found.values, outputs[0].mean(0).permute(1, 2, 0), atol=1e-4)
    np.testing.assert_array_equal(extractor.features(picture, Progress()).values, found.values)


def test_a_pickled_unet_and_another_pipeline_are_refused(saved, tmp_path):
    folder = shutil.copytree(saved[0], tmp_path / "model")
    shutil.rmtree(folder / "unet")
    saved[1]["unet"].save_pretrained(folder / "unet", safe_serialization=False)
    with pytest.raises(InputError, match=r"no unet/diffusion_pytorch_model\.safetensors"):
        load(folder)
    (folder / "model_index.json").write_text(json.dumps({"_class_name": "FluxPipeline"}))
    with pytest.raises(InputError, match="it is a FluxPipeline"):
        load(folder)


def test_the_extra_is_named_where_diffusers_is_missing(saved, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None if name == "diffusers" else name)
    with pytest.raises(InputError, match=r'pip install "\.\[retina-diffusion\]"'):
        load(saved[0])
