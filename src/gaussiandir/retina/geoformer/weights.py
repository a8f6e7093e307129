"""The network as a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gaussiandir.retina.geoformer.network import GeoFormer
from gaussiandir.weights_file import WeightsFormat

SHIPPED = Path(__file__).with_name("geoformer.safetensors")
_FORMAT = WeightsFormat(
    "gaussiandir.geoformer", 1, "Give a file that scripts/train_geoformer.py wrote, or none to use the shipped network."
)


def encoded(network: GeoFormer, notes: Mapping[str, Any]) -> bytes:
    return _FORMAT.encoded(network.state_dict(), notes)


def read_network(path: Path) -> GeoFormer:
    with _FORMAT.opened(path) as (tensors, _):
        network = GeoFormer()
        network.load_state_dict(tensors)
    return network.eval()
