import json
from pathlib import Path

import pytest
import torch
from dense_support import random_network, saved
from safetensors.torch import load_file, save_file

from gaussiandir import InputError
from gaussiandir.dense.network.architectures import ARCHITECTURES
from gaussiandir.dense.network.model_file import encoded, model_path, read_model


def test_a_network_comes_back_whole(tmp_path):
    network = random_network()
    again = read_model(saved(network, tmp_path / "model"))[0]
    torch.testing.assert_close(again.state_dict(), network.state_dict(), atol=0, rtol=0)


def test_the_shipped_weights_are_small_and_trained():
    assert sum(model_path(name).stat().st_size for name in ARCHITECTURES) < 2_000_000
    history = read_model(None)[1]["history"]
    assert history[-1]["step"] > 1000
    assert history[-1]["validation_loss"] < history[0]["validation_loss"]


def flipped(path):
    content = bytearray(encoded(random_network(), {}))
    content[-5] ^= 1
    path.write_bytes(content)


def of_another_architecture(path):
    saved(random_network(), path)
    notes = read_model(path)[1] | {"architecture": "voxelmorph"}
    save_file(load_file(path), path, {"gaussiandir.dense": json.dumps(notes)})


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (Path.mkdir, "is not a file"),
        (Path.touch, "damaged"),
        (lambda path: path.write_bytes(encoded(random_network(), {})[:-100]), "damaged"),
        (flipped, "weights have changed"),
        (lambda path: torch.save(random_network().state_dict(), path), "not a safetensors file"),
        (lambda path: save_file({"weight": torch.ones(3)}, path), "other program"),
        (of_another_architecture, "damaged"),
        (lambda path: path.write_bytes(encoded(random_network(), {"format_version": 3})), "newer GaussianDIR"),
    ],
)
def test_a_wrong_or_damaged_model_is_refused(tmp_path, write, message):
    write(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=message):
        read_model(tmp_path / "model.safetensors")
