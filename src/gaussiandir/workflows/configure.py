"""One set of settings from a preset, a file and single changes."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.io.settings_file import read_settings
from gaussiandir.settings import Settings

SettingsSource = Settings | Mapping[str, Any] | str | os.PathLike[str]


def configured(
    preset: str | None, source: SettingsSource | None, changes: Mapping[str, Any]
) -> tuple[str | None, Settings]:
    """The preset's name, which the source may give too, and the settings. Later arguments override earlier ones."""
    if isinstance(source, Settings):
        if preset is not None:
            raise InputError(
                "A Settings object fixes every setting, which would undo the preset. "
                f"Pass Settings.from_preset({preset!r}).updated(...) alone, or the changes as a dict."
            )
        entries = asdict(source)
    else:
        entries = read_settings(source) if isinstance(source, str | os.PathLike) else dict(source or {})
    named = entries.pop("preset", None)
    preset = named if preset is None else preset
    if not isinstance(preset, str | None):
        raise InputError(f"The preset cannot be {preset!r}. Give its name, such as 'lung-ct'.")
    return preset, Settings.from_preset(preset).updated({**entries, **changes})
