import json
import logging
import shutil

import huggingface_hub
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from gaussiandir.errors import InputError
from gaussiandir.retina.pipelines.hub import opened_model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    config = transformers.Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, image_size=28)
    network = transformers.Dinov2Model(config).eval()
    network.save_pretrained(folder)
    return folder, network


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / "my model")


@pytest.fixture(autouse=True)
def offline_with_an_empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))


def load(source):
    with opened_model(source, "maker/good", "model") as files:
        return files.network(transformers.Dinov2Model, files.config())


def refusal(source):
    with pytest.raises(InputError, match=r"hf download maker/good .* give FOLDER as the model") as caught:
        load(source)
    assert str(source) in str(caught.value)
    return str(caught.value)


def change_config(folder, **entries):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | entries))


def assert_same_network(loaded, original):
    image = torch.randn(1, 3, 28, 28)
    torch.testing.assert_close(loaded(image).last_hidden_state, original(image).last_hidden_state)


def test_a_folder_loads_quietly_and_leaves_logging_as_it_was(saved, folder, capfd):
    capfd.readouterr()
    before = logging.root.manager.disable, transformers.logging.is_progress_bar_enabled()
    assert_same_network(load(folder), saved[1])
    assert capfd.readouterr() == ("", "")
    assert (logging.root.manager.disable, transformers.logging.is_progress_bar_enabled()) == before


def test_a_model_that_was_downloaded_before_loads_offline(saved, tmp_path):
    repository, commit = tmp_path / "cache" / "models--maker--tiny", "a" * 40
    shutil.copytree(saved[0], repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    assert_same_network(load("maker/tiny"), saved[1])


def test_a_name_that_cannot_be_had():
    assert "the hub cannot be reached" in refusal("maker/absent")


def test_a_missing_folder_an_empty_one_and_a_file(folder, tmp_path):
    assert "no such folder" in refusal(tmp_path / "absent")
    assert "no config.json" in refusal(tmp_path)
    assert "whole folder" in refusal(folder / "model.safetensors")


def test_a_pickle_is_not_read(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert "pickle" in refusal(folder)


def test_code_that_comes_with_a_model_is_not_run(saved, folder):
    (folder / "own.py").write_text("raise SystemExit('run')")
    change_config(folder, auto_map={"AutoModel": "own.Model", "AutoConfig": "own.Config"}, trust_remote_code=True)
    assert_same_network(load(folder), saved[1])


def test_weights_are_never_left_random(folder):
    tensors = load_file(folder / "model.safetensors")
    save_file(
        {name: value for name, value in tensors.items() if "fc1.weight" not in name}, folder / "model.safetensors"
    )
    assert "1 of its weights are missing" in refusal(folder)


def test_weights_of_another_shape(folder):
    change_config(folder, hidden_size=16)
    assert "wrong shape" in refusal(folder)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_download_that_was_cut_short(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:100])
    assert "not valid" in refusal(folder)
