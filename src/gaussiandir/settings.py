"""Every setting of a registration, defined once for Python, the command line, presets and settings files."""

import difflib
import math
import numbers
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from importlib import resources
from typing import Any, Self

from gaussiandir.errors import InputError

AUTOMATIC = "auto"


@dataclass(frozen=True)
class Definition:
    """What a front end needs in order to offer one setting. A default of None means automatic."""

    kind: type
    default: Any
    help: str
    unit: str = ""
    limits: tuple[float, float] = (-math.inf, math.inf)
    choices: tuple[str, ...] = ()

    @property
    def allowed(self) -> str:
        if self.choices:
            return "one of " + ", ".join(self.choices)
        low, high = (f"{limit:.10g}" for limit in self.limits)
        number = "a whole number" if self.kind is int else "a number"
        return f"{number} from {low} to {high}" + (f" ({self.unit})" if self.unit else "")

    def checked(self, name: str, value: Any) -> Any:
        """The value in its proper type; text, as typed on a command line, is converted."""
        typed = value.strip().lower() if isinstance(value, str) else value
        if self.default is None and typed in (None, AUTOMATIC):
            return None
        if self.choices:
            if (choice := str(typed).replace("_", "-")) in self.choices:
                return choice
        elif isinstance(typed, str | numbers.Real) and not isinstance(typed, bool):
            try:
                number = float(typed)
            except (ValueError, OverflowError):
                number = math.nan
            if self.limits[0] <= number <= self.limits[1] and (self.kind is float or number.is_integer()):
                return self.kind(number)
        raise InputError(f"The setting {name} cannot be {value!r}. Use {self.allowed}.")


def _number(kind: type, default: float | None, low: float, high: float, unit: str, help: str) -> Any:
    return field(default=default, metadata={"definition": Definition(kind, default, help, unit, (low, high))})


def _choice(choices: str, help: str) -> Any:
    options = tuple(choices.split())
    return field(default=options[0], metadata={"definition": Definition(str, options[0], help, choices=options)})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to register. A setting left at None follows from the images."""

    effort: str = _choice("full fast", "Fast optimises for a third of the time, and is a little less accurate")
    prealign: str = _choice("affine rigid none", "The linear alignment that comes first")
    similarity: str = _choice(
        "local-ncc ncc ssd mind", "Local or global correlation, squared differences, or MIND-SSC between modalities"
    )
    region: str = _choice(
        "all lungs heart", "Where to compare without a mask: everywhere, or in an organ that is found"
    )
    sliding: str = _choice("none lungs", "Organs that are found in CT and fitted apart from what they slide along")
    intensity_min: float | None = _number(float, None, -1e30, 1e30, "image units", "Darker voxels count as this value")
    intensity_max: float | None = _number(
        float, None, -1e30, 1e30, "image units", "Brighter voxels count as this value"
    )
    resolution: float | None = _number(float, None, 1e-6, 1e4, "mm", "Voxels much finer than this are merged first")
    sharpen: float = _number(float, 0.0, 0, 3, "", "Strength of an unsharp mask that offsets interpolation's blur")
    window: float | None = _number(
        float, None, 1e-6, 1e4, "mm", "Side of the cells that samples are drawn and correlated in"
    )
    variance_floor: float = _number(float, 0.01, 1e-6, 1, "of the variance", "Cells flatter than this count less")

    spacing: float | None = _number(float, None, 1e-6, 1e4, "mm", "Distance between Gaussians at the finest level")
    across: float = _number(float, 40.0, 2, 200, "Gaussians", "At most this many span the image, if spacing is auto")
    lattice: int = _number(int, 0, 0, 100, "", "Start with this many Gaussians along each axis; 0 to go by the spacing")
    levels: int | None = _number(int, None, 1, 10, "", "Number of coarse-to-fine levels")
    shape: str = _choice("isotropic axis-aligned rotated", "Spheres, or ellipsoids, which are slower and need torch")
    motion: str = _choice("translation rigid", "What a Gaussian does; rigid adds a rotation, is slower and needs torch")
    width: float = _number(float, 0.6, 0.3, 1, "of the spacing", "Standard deviation that a Gaussian starts with")
    neighbours: int = _number(int, 24, 4, 64, "Gaussians", "K: how many nearest Gaussians move a point")
    smoothness: float = _number(float, 0.08, 0, 100, "", "Weight of the penalty on the field's variation")
    slip: float = _number(float, 0.2, 0.001, 100, "mm per mm", "Strain above which that penalty grows only linearly")

    steps: int = _number(int, 800, 1, 100_000, "", "Optimisation steps at the finest level")
    coarse_steps: int = _number(int, 80, 1, 100_000, "", "Optimisation steps at each other level")
    batch_size: int = _number(int, 10_240, 256, 1_000_000, "points", "Random samples in each step")
    translation_rate: float = _number(float, 0.03, 0, 1, "of the spacing", "Learning rate of translations")
    centre_rate: float = _number(float, 0.003, 0, 1, "of the spacing", "Learning rate of centres")
    width_rate: float = _number(float, 0.002, 0, 1, "of the width", "Learning rate of widths")
    rotation_rate: float = _number(float, 0.002, 0, 1, "radians", "Learning rate of rotations, where there are any")
    damping: float = _number(float, 0.1, 1e-6, 100, "", "How much Gaussians that few samples reach are slowed down")
    warm_up: float = _number(float, 0.05, 0, 1, "of the steps", "How long the rates rise before their cosine decay")

    density_interval: int = _number(int, 100, 0, 100_000, "steps", "How often to clone and prune; 0 for never")
    clone_threshold: float = _number(
        float, 3.0, 1, 1e6, "of the mean", "Gradient norm above which a Gaussian is cloned"
    )
    prune_threshold: float = _number(float, 0.02, 0, 1, "of the mean", "Gradient norm below which a Gaussian is pruned")
    max_gaussians: int = _number(int, 100_000, 8, 1_000_000, "", "Most Gaussians that one level may have")

    field_spacing: float | None = _number(float, None, 1e-6, 1e4, "mm", "Distance between nodes of the saved field")
    min_jacobian: float = _number(
        float, 0.1, 0, 0.5, "", "The field is relaxed where it compresses more; 0 allows folds"
    )

    backend: str = _choice("auto numba torch triton", "What computes the steps; auto is Numba, or Triton on CUDA")
    device: str = _choice("auto cpu cuda", "Where to compute; auto is the CPU, but torch and triton take a GPU")
    threads: int | None = _number(int, None, 1, 1024, "", "Most CPU threads to use")
    seed: int = _number(int, 0, 0, 2**32 - 1, "", "The same seed and thread count give the same result")

    def __post_init__(self) -> None:
        for name, definition in definitions().items():
            object.__setattr__(self, name, definition.checked(name, getattr(self, name)))
        if (
            self.intensity_min is not None
            and self.intensity_max is not None
            and self.intensity_min >= self.intensity_max
        ):
            raise InputError(
                f"intensity_min ({self.intensity_min:g}) is not below intensity_max ({self.intensity_max:g}). "
                "Change one of them."
            )
        if self.lattice == 1:
            raise InputError(
                "A lattice needs at least 2 Gaussians along each axis. Use more, or 0 to go by the spacing."
            )
        if (self.backend, self.device) == ("numba", "cuda"):
            raise InputError("The numba backend runs on the CPU only. Use the auto backend, or the cpu device.")
        if (self.backend, self.device) == ("triton", "cpu"):
            raise InputError("The triton backend runs on a GPU only. Use the auto backend, or the cuda device.")

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with some settings changed. Names may be spelt as flags are, in any case."""
        named = {_known(name.replace("-", "_"), definitions(), "setting"): value for name, value in changes.items()}
        return replace(self, **named)

    @classmethod
    def from_preset(cls, name: str | None) -> Self:
        if name is None:
            return cls()
        text = (_PRESETS / f"{_known(name.replace('_', '-'), preset_names(), 'preset')}.toml").read_text("utf-8")
        return cls().updated(tomllib.loads(text))


_PRESETS = resources.files("gaussiandir") / "presets"


def definitions() -> dict[str, Definition]:
    return {setting.name: setting.metadata["definition"] for setting in fields(Settings)}


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _PRESETS.iterdir() if file.name.endswith(".toml"))


def _known(name: str, known: Iterable[str], what: str) -> str:
    key, known = name.strip().lower(), list(known)
    if key in known:
        return key
    guess = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(key, known, 1))
    raise InputError(f"There is no {what} called {name!r}.{guess} Choose from: {', '.join(known)}.")
