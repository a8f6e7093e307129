"""What of a dense result fits in Slicer: all of a small one, and the preview of a large one."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from gaussiandir.cli.batch_outputs import check_outputs, result_writers, verdict, write_together
from gaussiandir.cli.batch_request import Request
from gaussiandir.dense.prealign import small_copy
from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.image_files import write_image
from gaussiandir.io.images.large import open_image
from gaussiandir.io.result_members import LARGE_STORAGE, PREVIEW, PREVIEW_IMAGES
from gaussiandir.progress import Progress
from gaussiandir.results.registered_scans import is_registered
from gaussiandir.results.report import described_grid
from gaussiandir.results.result import Result, load, registered_files

_IMAGE_OUTPUTS = {"fixed": "outputFixed", "moving": "outputMoving"}
_SCORES = {"correlation": "correlation", "mutualInformation": "mutual_information"}
# A moving volume may be far larger than the fixed one, which decides how the result is stored.
_ALWAYS_FITS_VOXELS = 100_000_000


class Viewed:
    """`sources` are the volumes that were just registered; without them, the report says where they were."""

    def __init__(self, result: Result, folder: Path | None, sources: Mapping[str, Path]) -> None:
        if result.report.get("method") != "dense":
            raise InputError(f"{folder} holds another method's result. Load its transform.h5 with Add Data.")
        self.warnings, self._registered = result.warnings, registered_files(result.report)
        self._sources = {role: sources.get(role) or result.report[role].get("path") for role in _IMAGE_OUTPUTS}
        if folder is not None and result.report.get("storage") == LARGE_STORAGE:
            folder /= PREVIEW
            result = load(folder)
        self._result, self._is_reduced = result, bool(result.report.get("preview"))
        if folder is not None and self._is_reduced:
            self._sources = {role: folder / name for role, name in PREVIEW_IMAGES.items()}

    def write(self, request: Request, progress: Progress) -> None:
        check_outputs(replace(request, inputs={f"the registered {path}": path for path in self._registered}))
        report, outputs = self._result.report, dict(request.outputs)
        writers = result_writers(self._result, identifiers=request.identifiers)
        if self._is_reduced and outputs:
            self.warnings.append("The outputs are on a reduced level. The result folder has the full result.")
        for role, name in _IMAGE_OUTPUTS.items():
            if name in outputs:
                try:
                    writers[name] = partial(write_image, self._image(role))
                except InputError as error:
                    self.warnings.append(f"{name} was left out. {error}")
                    del outputs[name]
        returned = verdict(report, [" ".join(text.splitlines()) for text in self.warnings])
        returned |= {"seconds": report["timings"]["total"], "level": "reduced" if self._is_reduced else "full"}
        for stage, scores in report["intensity"].items():
            returned |= {name + stage.capitalize(): scores[key] for name, key in _SCORES.items()}
        write_together(replace(request, outputs=outputs), writers, returned, progress)

    def _image(self, role: str) -> Volume:
        report, source = self._result.report, self._sources[role]
        if source is None:
            raise InputError(f"The {role} image has no known place on this computer.")
        volume = open_image(source, f"{role} image", [1000 * step for step in report[role]["spacing"]])
        if not volume.grid.matches(described_grid(report[role])):
            raise InputError(f"{source} is no longer the image that was registered.")
        most_voxels = max(math.prod(report["fixed"]["size"]), _ALWAYS_FITS_VOXELS)
        if math.prod(volume.grid.shape) > most_voxels:
            return small_copy(volume, most_voxels)
        if not is_registered(report, role, whole := volume.read()):
            raise InputError(f"{source} is no longer the image that was registered.")
        return whole
