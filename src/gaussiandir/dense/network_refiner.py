"""A network as the refiner of large volumes."""

import shutil
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from gaussiandir.cluster.job import ResumableJob
from gaussiandir.dense.network.architectures import Network
from gaussiandir.dense.network.inference import halo, overlapping_flow, seamless_flow
from gaussiandir.dense.network.model_file import ModelSource, model_path, read_model
from gaussiandir.dense.plan import TileNeeds
from gaussiandir.dense.refine import Pass, Refiner
from gaussiandir.dense.settings import DenseSettings
from gaussiandir.geometry.blocks import BlockVolume, Box, grown, within
from gaussiandir.progress import Progress
from gaussiandir.torch_device import chosen_device, explaining_gpu_memory, torch_threads

# Measured on Linux: a process with torch loaded.
_PROCESS_BYTES = 700 << 20


@lru_cache(1)
def _network(path: Path, device: str) -> Network:
    """Workers outlive a job, so a model's copy is named after its checksum."""
    return read_model(path)[0].for_inference().to(chosen_device(device))


def _refine_tile(own: Pass, model: Path, device: str, core: Box) -> None:
    outer = grown(core, own.plan.halo, own.fixed.grid.shape)
    fixed, moving = own.fixed.read(outer).array, own.moved(outer)
    # Beyond the moving image there is no evidence. Its edge must not look like tissue's.
    np.copyto(moving, fixed, where=np.isnan(moving))
    pair = np.stack([fixed, moving])
    del fixed, moving
    network, place, patch = _network(model, device), within(core, outer), own.plan.patch
    with explaining_gpu_memory("Use a smaller tile, or the cpu device."):
        flow = overlapping_flow(network, pair, place, patch) if patch else seamless_flow(network, pair, place)
    own.add(core, flow)


class NetworkRefiner(Refiner):
    stage, backend, libraries = "Running the network", "torch", ("torch",)
    may_worsen = True

    def __init__(self, model: ModelSource, settings: DenseSettings, *, is_remote: bool) -> None:
        self.device = settings.device if is_remote else chosen_device(settings.device).type
        network, notes, _ = read_model(model)
        self.model = {"name": model_path(model).name, **{key: notes[key] for key in ("architecture", "checksum")}}
        self.needs = TileNeeds(halo(network), _PROCESS_BYTES, network.bytes_per_voxel, least_halo=network.least_halo)
        self.file: Path = model_path(model)
        self._settings = settings

    def schedule(self, levels: list[BlockVolume], is_across_contrasts: bool) -> list[BlockVolume]:
        """A network needs like contrast. As in the paper, it sees one level alone unless the engine came before it."""
        if is_across_contrasts:
            return []
        return levels[:-1] * (self._settings.prealign == "gaussian") + levels[-1:] * self._settings.passes

    def run(self, job: ResumableJob, own: Pass, progress: Progress) -> None:
        # Other machines see the job's folder, but perhaps not the model's.
        shared = Path(shutil.copyfile(self.file, job.folder / f"{self.model['checksum']}.safetensors"))
        with torch_threads(self._settings.threads):
            job.run(own.name, partial(_refine_tile, own, shared, self._settings.device), own.cores, progress)
