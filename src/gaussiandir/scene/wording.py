"""The workflows' messages name the command line's flags, where a panel has fields."""

import re
from collections.abc import Mapping

_IN_EVERY_PANEL = {r"Pass --overwrite\b": "Tick Replace", r"pass --overwrite\b": "tick Replace"}


def in_panel_terms(message: str, own: Mapping[str, str]) -> str:
    """`own` maps patterns to one panel's words."""
    for flag, field in {**_IN_EVERY_PANEL, **own}.items():
        message = re.sub(flag, field, message)
    return message
