"""TIFF and OME-Zarr files as other programs write them, and a job that runs in this process."""

import pickle

import numpy as np
import zarr


def noise(shape=(6, 37, 45), dtype=np.uint16):
    return np.random.default_rng(0).integers(1, 250, shape).astype(dtype)


def write_ome_zarr(path, array, axes="zyx", scale=(10, 5, 4), translation=None, unit="micrometer", **options):
    """`scale` and `translation` are for the spatial axes, as they are stored."""
    version, extra = options.pop("version", "0.4"), options.pop("attributes", {})
    group = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
    group.create_array("s0", data=array, **options)
    kinds, others = {"t": "time", "c": "channel"}, len(axes) - len(scale)
    described = [{"name": name, "type": kinds.get(name, "space")} for name in axes]
    for axis in described[others:] if unit else ():
        axis["unit"] = unit
    steps = [{"type": "scale", "scale": [1] * others + list(scale)}]
    if translation:
        steps.append({"type": "translation", "translation": [0] * others + list(translation)})
    image = {"multiscales": [{"axes": described, "datasets": [{"path": "s0", "coordinateTransformations": steps}]}]}
    group.attrs.put(image | extra if version == "0.4" else {"ome": image | extra | {"version": version}})
    return path


def run_here(name, task, items, progress):
    """As a job does, but for the processes: tasks and items must survive pickling."""
    return [pickle.loads(pickle.dumps(task))(item) for item in pickle.loads(pickle.dumps(items))]
