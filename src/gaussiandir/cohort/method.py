"""What a cohort is registered with, checked before any pair is run."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gaussiandir import extras
from gaussiandir.dense.settings import DenseSettings
from gaussiandir.errors import InputError
from gaussiandir.io.settings_file import SettingsSource, configured, read_settings
from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.settings import Settings, definitions, known

_RETINAL_NETWORKS = tuple(name for name in definitions(RetinaSettings)["method"].choices if name != "gaussian")
METHODS = ("gaussian", "dense", "retina", *_RETINAL_NETWORKS)
_COMMON = "device", "threads", "seed"
_VOXEL_SIZES = "voxel_size", "fixed_voxel_size", "moving_voxel_size"


@dataclass(frozen=True)
class CohortMethod:
    """`name` is one of METHODS, where retina is the Gaussian method for photographs."""

    name: str
    settings: Settings | DenseSettings | RetinaSettings
    preset: str | None = None
    model: str | None = None
    matcher: str | None = None
    voxel_size: tuple[float, ...] | None = None  # in micrometres
    fixed_voxel_size: tuple[float, ...] | None = None
    moving_voxel_size: tuple[float, ...] | None = None

    @property
    def voxel_sizes(self) -> dict[str, tuple[float, ...]]:
        """Those that were given, by keyword."""
        return {name: size for name in _VOXEL_SIZES if (size := getattr(self, name))}

    def for_photographs(self) -> "CohortMethod":
        if self.name != "gaussian":
            return self
        extras.require("retina", "Registering photographs")
        return CohortMethod("retina", RetinaSettings(**{key: getattr(self.settings, key) for key in _COMMON}))

    def changed_settings(self) -> dict[str, Any]:
        """Those that are not the preset's, or the defaults."""
        base = Settings.from_preset(self.preset) if self.name == "gaussian" else type(self.settings)()
        return {key: value for key, value in asdict(self.settings).items() if value != getattr(base, key)}

    def check_suits_photographs(self) -> None:
        given = [*["a preset"] * bool(self.preset), *self.voxel_sizes, *self.changed_settings()]
        if unused := [key for key in given if key not in _COMMON]:
            raise InputError(
                f"These pairs are photographs, which take only the settings {', '.join(_COMMON)}. "
                f"Leave out {', '.join(unused)}."
            )


def chosen_method(
    name: str | None,
    preset: str | None,
    source: SettingsSource | None,
    changes: Mapping[str, Any],
    model: str | os.PathLike[str] | None = None,
    matcher: str | os.PathLike[str] | None = None,
    *voxel_sizes: Any,
) -> CohortMethod:
    """`voxel_sizes` are for both sides, the fixed one and the moving one."""
    from gaussiandir.io.images.stacks import parse_voxel_size

    sizes = [None if size is None else tuple(1000 * side for side in parse_voxel_size(size)) for size in voxel_sizes]
    if isinstance(source, str | os.PathLike):
        source = read_settings(source)
    if isinstance(source, Mapping) and "method" in source:
        name, source = name or source["method"], {key: source[key] for key in source if key != "method"}
    name = known(str(name or "gaussian"), METHODS, "method")
    for what, given, takers in (
        ("a model", model, ("dense", *_RETINAL_NETWORKS)),
        ("a matcher", matcher, ("eyeliner",)),
        ("a voxel size", any(sizes) or None, ("gaussian", "dense")),
    ):
        if given is not None and name not in takers:
            raise InputError(f"The {name} method does not take {what}. Leave it out, or choose {' or '.join(takers)}.")
    if name == "gaussian":
        preset, settings = configured(preset, source, changes)
        return CohortMethod(name, settings, preset, None, None, *sizes)

    entries = {**(asdict(source) if isinstance(source, Settings) else source or {}), **changes}
    if entries.pop("preset", None) or preset:
        raise InputError(f"Presets belong to the gaussian method. Leave the preset out to use the {name} method.")
    if name == "dense":
        extras.require("large", "Registering large volumes")
        # Each pair stays in its worker's process, so that no cluster starts inside another.
        return CohortMethod(
            name, DenseSettings().updated(entries | {"workers": 0}), None, _located(model), None, *sizes
        )
    extras.require("retina" if name == "retina" else "retina-networks", f"The {name} method")
    pipeline = {"method": "gaussian" if name == "retina" else name}
    return CohortMethod(name, RetinaSettings().updated(entries | pipeline), None, _located(model), _located(matcher))


def _located(model: str | os.PathLike[str] | None) -> str | None:
    """Workers may start elsewhere. What is not on disk may be the name of a shipped model, or of one on a hub."""
    if model is None:
        return None
    return str(Path(model).absolute()) if os.path.lexists(model) else os.fspath(model)
