"""The named segments of a Slicer .seg.nrrd file."""

import os
from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from pathlib import Path

from gaussiandir.geometry.grid import Volume
from gaussiandir.io.image_checks import UnusableImage
from gaussiandir.io.image_errors import explaining_failures
from gaussiandir.io.images import read_image
from gaussiandir.io.text_headers import checked_reader


class _Segments(Mapping[str, Volume]):
    def __init__(self, layers: Volume, places: dict[str, tuple[int, int]]) -> None:
        self._layers, self._grid, self._places = layers.array.reshape(*layers.grid.shape, -1), layers.grid, places

    def __getitem__(self, name: str) -> Volume:
        layer, value = self._places[name]
        return Volume(self._layers[..., layer] == value, self._grid)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def read_segments(source: object, role: str) -> Mapping[str, Volume] | None:
    """Boolean volumes by name, or None if `source` is anything but a NRRD file that names its segments."""
    if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() != ".nrrd":
        return None
    with explaining_failures(source, role):
        reader = checked_reader(Path(source), whole=False)
        header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        places = {}
        for number in takewhile(lambda number: f"Segment{number}_Name" in header, count()):
            name = header[f"Segment{number}_Name"].encode(errors="replace").decode()
            if name in places:
                raise UnusableImage(f"has two segments called {name!r}. Rename one.")
            # Older files give each segment a layer of its own, and do not say so.
            layer, value = header.get(f"Segment{number}_Layer", number), header.get(f"Segment{number}_LabelValue", 1)
            if (
                not f"{layer}{value}".isdecimal()
                or "" in (layer, value)
                or int(layer) >= reader.GetNumberOfComponents()
            ):
                raise UnusableImage(f"does not say where its segment {name!r} is. Save it again from Slicer.")
            places[name] = int(layer), int(value)
    return _Segments(read_image(source, role, vectors=True), places) if places else None
