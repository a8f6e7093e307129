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
    from gaussiandir.workflows.cohort.run import run_cohort
    from gaussiandir.workflows.dense.register import register_dense
    from gaussiandir.workflows.dense.train import train_dense
    from gaussiandir.workflows.dense.validate import validate_dense
    from gaussiandir.workflows.dicom.export import export_dicom
    from gaussiandir.workflows.dicom.series import list_series
    from gaussiandir.workflows.evaluate import evaluate
    from gaussiandir.workflows.radiotherapy.contours import carry_contours
    from gaussiandir.workflows.radiotherapy.dose import accumulate_dose
    from gaussiandir.workflows.register import register
    from gaussiandir.workflows.report.build import quality_report
    from gaussiandir.workflows.result import Result, load
    from gaussiandir.workflows.retina.benchmark import benchmark_retina
    from gaussiandir.workflows.retina.register import register_retina
    from gaussiandir.workflows.sequence.register import register_sequence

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
    "evaluate",
    "export_dicom",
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
]

_WORKFLOW_OF = {
    "Result": "result",
    "accumulate_dose": "radiotherapy.dose",
    "benchmark_retina": "retina.benchmark",
    "carry_contours": "radiotherapy.contours",
    "evaluate": "evaluate",
    "export_dicom": "dicom.export",
    "list_series": "dicom.series",
    "load": "result",
    "quality_report": "report.build",
    "register": "register",
    "register_dense": "dense.register",
    "register_retina": "retina.register",
    "register_sequence": "sequence.register",
    "run_cohort": "cohort.run",
    "train_dense": "dense.train",
    "validate_dense": "dense.validate",
}
_EXTRA_OF = {
    "cohort": ("large", "Running a cohort"),
    "dense": ("dense", "The dense network"),
    "retina": ("retina", "Registering photographs"),
}


def __getattr__(name: str) -> Any:
    if name not in _WORKFLOW_OF:
        raise AttributeError(f"module 'gaussiandir' has no attribute {name!r}")
    if needed := _EXTRA_OF.get(_WORKFLOW_OF[name].partition(".")[0]):
        require(*needed)
    return getattr(import_module(f"gaussiandir.workflows.{_WORKFLOW_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
