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
    from gaussiandir.workflows.dense.register import register_dense
    from gaussiandir.workflows.dense.train import train_dense
    from gaussiandir.workflows.dense.validate import validate_dense
    from gaussiandir.workflows.evaluate import evaluate
    from gaussiandir.workflows.register import register
    from gaussiandir.workflows.result import Result, load
    from gaussiandir.workflows.retina.benchmark import benchmark_retina
    from gaussiandir.workflows.retina.register import register_retina

__all__ = [
    "Cancelled",
    "InputError",
    "NoReliableMatch",
    "RegistrationWarning",
    "Result",
    "Settings",
    "__version__",
    "benchmark_retina",
    "evaluate",
    "load",
    "register",
    "register_dense",
    "register_retina",
    "train_dense",
    "validate_dense",
]

_WORKFLOW_OF = {
    "Result": "result",
    "benchmark_retina": "retina.benchmark",
    "evaluate": "evaluate",
    "load": "result",
    "register": "register",
    "register_dense": "dense.register",
    "register_retina": "retina.register",
    "train_dense": "dense.train",
    "validate_dense": "dense.validate",
}


def __getattr__(name: str) -> Any:
    if name not in _WORKFLOW_OF:
        raise AttributeError(f"module 'gaussiandir' has no attribute {name!r}")
    if _WORKFLOW_OF[name].startswith("dense."):
        require("dense", "The dense network")
    if _WORKFLOW_OF[name].startswith("retina."):
        require("retina", "Registering photographs")
    return getattr(import_module(f"gaussiandir.workflows.{_WORKFLOW_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
