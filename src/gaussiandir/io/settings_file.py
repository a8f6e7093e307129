"""Settings files: TOML or JSON, with one entry a setting. A result's report.json serves as one."""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gaussiandir.errors import InputError

FORMAT_VERSION = 1


def used_settings(report: Mapping[str, Any]) -> dict[str, Any]:
    """What repeats a result. One that records no `choices` was made without them, on the images as they came."""
    settings = dict(report["settings"])
    if report.get("method") == "gaussian" and "choices" not in report and "similarity" in settings:
        plain = {"field_of_view": "whole", "shading": "keep", "fixed_modality": "other", "moving_modality": "other"}
        return plain | {"volume_stiffness": 0, "bone_stiffness": 0, "discrete_search": "off"} | settings
    return settings


def with_roles_swapped(settings: Mapping[str, Any]) -> dict[str, Any]:
    other = {"fixed_modality": "moving_modality", "moving_modality": "fixed_modality"}
    return {name: settings[other.get(name, name)] for name in settings}


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The file's entries by name, not yet checked. One of them may be `preset`."""
    path = Path(path)
    is_json = path.suffix.lower() == ".json"
    try:
        text = path.read_text(encoding="utf-8-sig")
        entries = json.loads(text) if is_json else tomllib.loads(text)
    except OSError as error:
        raise InputError(f"The settings file {path} cannot be read: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        example = '{"steps": 500, "similarity": "ssd"}' if is_json else 'steps = 500 or similarity = "ssd", one a line'
        raise InputError(
            f"The settings file {path} is not valid {'JSON' if is_json else 'TOML'}: {error}. "
            f"Write it in UTF-8 as {example}."
        ) from error
    if not isinstance(entries, dict):
        raise InputError(f'The settings file {path} holds no named settings. Write them as {{"steps": 500}}.')
    entries = {name.strip().lower(): value for name, value in entries.items()}
    if entries.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"The settings file {path} is from a newer GaussianDIR. Upgrade to use it.")
    if not isinstance(entries.get("settings"), dict):
        return entries
    if "versions" in entries:  # a report
        return {"preset": entries.get("preset"), **used_settings(entries)}
    table = entries.pop("settings")
    return entries | table
