"""The paper's experiments, as rows of changes to a preset."""

from dataclasses import dataclass, field
from typing import Any

from gaussiandir.settings import Settings, definitions


@dataclass(frozen=True)
class Row:
    label: str
    changes: dict[str, Any] = field(default_factory=dict)
    pruned: float = 0.0  # the share of the Gaussians that is deleted at random, after the fit


@dataclass(frozen=True)
class Experiment:
    title: str
    varied: str
    rows: list[Row]


_SHAPE_PARAMETERS = {"isotropic": 1, "axis-aligned": 3, "rotated": 6}
_MOTION_PARAMETERS = {"translation": 3, "rigid": 6}
_NO_CLONING = {"clone_threshold": definitions()["clone_threshold"].limits[1]}

EXPERIMENTS = {
    "preset": Experiment("The preset", "case", [Row("preset")]),
    "seeds": Experiment("Seeds", "seed", [Row("preset")]),
    "steps": Experiment("Steps", "steps", [Row(str(n), {"steps": n}) for n in (125, 250, 500, 1000, 2000, 4000)]),
    "neighbours": Experiment("Neighbours", "K", [Row(str(k), {"neighbours": k}) for k in (5, 10, 15, 20, 30, 40)]),
    "density": Experiment(
        "Cloning and pruning",
        "in use",
        [
            Row("both"),
            Row("cloning", {"prune_threshold": 0}),
            Row("pruning", _NO_CLONING),
            Row("neither", {"density_interval": 0}),
        ],
    ),
    "pruning": Experiment(
        "Random pruning", "deleted, %", [Row(str(n), pruned=n / 100) for n in (0, 10, 25, 50, 75, 90)]
    ),
    # All six run on torch, or the times would compare backends.
    "variants": Experiment(
        "Variants",
        "shape, motion",
        [
            Row(f"{shape}, {motion}", {"shape": shape, "motion": motion, "backend": "torch"})
            for shape in _SHAPE_PARAMETERS
            for motion in _MOTION_PARAMETERS
        ],
    ),
}


def parameters_of_one(settings: Settings) -> int:
    """A Gaussian's degrees of freedom: its centre, its shape and its motion."""
    return 3 + _SHAPE_PARAMETERS[settings.shape] + _MOTION_PARAMETERS[settings.motion]
