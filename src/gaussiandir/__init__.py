"""Deformable image registration with Gaussian control points.

Only the names in `__all__` are public. Those that need Numba or SimpleITK are imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gaussiandir.errors import Cancelled, InputError, NoReliableMatch, RegistrationWarning
from gaussiandir.extras import require
from gaussiandir.settings import Settings
from gaussiandir.version import __version__

if TYPE_CHECKING:
    from gaussiandir.cohort.run import run_cohort
    from gaussiandir.dense.register import register_dense
    from gaussiandir.dense.train import train_dense
    from gaussiandir.dense.validate import validate_dense
    from gaussiandir.io.images.voxel_sizes import with_voxel_size
    from gaussiandir.quality.report import quality_report
    from gaussiandir.radiotherapy.contours import carry_contours
    from gaussiandir.radiotherapy.dose.accumulate import accumulate_dose
    from gaussiandir.registration.register import register
    from gaussiandir.results.compose import compose
    from gaussiandir.results.dicom.export import export_dicom
    from gaussiandir.results.dicom.listing import list_dicom, list_series
    from gaussiandir.results.evaluate import evaluate
    from gaussiandir.results.loading import load
    from gaussiandir.results.result import Result
    from gaussiandir.results.warp_files import warp_file
    from gaussiandir.retina.benchmark.run import benchmark_retina
    from gaussiandir.retina.register import register_retina
    from gaussiandir.sequence.register import register_sequence

__all__ = [
    "Cancelled",
    "InputError",
    "NoReliableMatch",
    "RegistrationWarning",
    "Result",
    "Settings",
    "__version__",
    "accumulate_dose",
    "benchmark_retina",
    "carry_contours",
    "compose",
    "evaluate",
    "export_dicom",
    "list_dicom",
    "list_series",
    "load",
    "quality_report",
    "register",
    "register_dense",
    "register_retina",
    "register_sequence",
    "run_cohort",
    "train_dense",
    "validate_dense",
    "warp_file",
    "with_voxel_size",
]

_MODULE_OF = {
    "Result": "results.result",
    "accumulate_dose": "radiotherapy.dose.accumulate",
    "benchmark_retina": "retina.benchmark.run",
    "carry_contours": "radiotherapy.contours",
    "compose": "results.compose",
    "evaluate": "results.evaluate",
    "export_dicom": "results.dicom.export",
    "list_dicom": "results.dicom.listing",
    "list_series": "results.dicom.listing",
    "load": "results.loading",
    "quality_report": "quality.report",
    "register": "registration.register",
    "register_dense": "dense.register",
    "register_retina": "retina.register",
    "register_sequence": "sequence.register",
    "run_cohort": "cohort.run",
    "train_dense": "dense.train",
    "validate_dense": "dense.validate",
    "warp_file": "results.warp_files",
    "with_voxel_size": "io.images.voxel_sizes",
}
_EXTRA_OF = {
    "cohort": ("large", "Running a cohort"),
    "dense": ("dense", "The dense network"),
    "dense.register": ("large", "Registering large volumes"),
    "retina": ("retina", "Registering photographs"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'gaussiandir' has no attribute {name!r}")
    if needed := _EXTRA_OF.get(_MODULE_OF[name]) or _EXTRA_OF.get(_MODULE_OF[name].partition(".")[0]):
        require(*needed)
    return getattr(import_module(f"gaussiandir.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
