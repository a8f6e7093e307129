"""The workflows' messages name the command line's flags, where the panel has fields."""

import re

_FIELDS = {
    r"Give x, y and z in micrometres, as in --voxelSize (\S+);.*": r"Enter x, y and z under Voxel size, as in \1.",
    r"--voxel(-size|Size) ": "",
    r"Pass --overwrite\b": "Tick Replace",
    r"pass --overwrite\b": "tick Replace",
    r"Pass --workers 0\b": "Set Workers to 0",
    r" --memory\b": " Memory",
    r" --scheduler\b": " Scheduler",
    r"Repeat that training's command": "Choose that training's volumes and settings",
    r"run the same command again": "register the same volumes again",
}


def in_panel_terms(message: str) -> str:
    for flag, field in _FIELDS.items():
        message = re.sub(flag, field, message)
    return message
