"""Telling apart the volumes that share one series: phases, time points and echoes."""

from collections import defaultdict

import numpy as np

from gaussiandir.io.dicom.slices import Slice
from gaussiandir.io.image_checks import UnusableImage

# Not the instance number or the clock, which would also "sort" a cine CT that was never binned by phase.
_TELLING_TAGS = (
    "respiratory_phase",
    "cardiac_phase",
    "time_point",
    "trigger_time",
    "echo_time",
    "b_value",
    "comment",
    "description",
    "image_type",
    "acquisition",
)


def split_phases(slices: list[Slice]) -> list[tuple[str, list[Slice]]]:
    """Each volume with what marks it, such as "time point 2". Slices that nothing tells apart stay together."""
    try:
        places = {each: tuple(np.round(each.numbers("position", 3), 2)) for each in slices}
    except UnusableImage:
        return [("", slices)]
    stacks: dict[tuple[float, ...], list[Slice]] = defaultdict(list)
    for each, place in places.items():
        stacks[place].append(each)
    if len(stacks) == len(slices):
        return [("", slices)]
    for name in _TELLING_TAGS:
        groups: dict[str, list[Slice]] = defaultdict(list)
        for each in slices:
            groups[each.tags.get(name, "")].append(each)
        if all(len(stacks) / 2 < len(group) == len({places[each] for each in group}) for group in groups.values()):
            return [(f"{name.replace('_', ' ')} {value}", groups[value]) for value in sorted(groups, key=by_number)]
    return _by_trigger_order(list(stacks.values())) or [("", slices)]


def by_number(text: str) -> tuple[float, str]:
    try:
        return float(text.rstrip("% ")), text
    except ValueError:
        return np.inf, text


def _by_trigger_order(stacks: list[list[Slice]]) -> list[tuple[str, list[Slice]]]:
    """In cine MRI each slice has its own heartbeat, so the times differ but their order holds."""
    timed = [{each.tags.get("trigger_time", ""): each for each in stack} for stack in stacks]
    if any(not len(times) == len(stack) == len(stacks[0]) for times, stack in zip(timed, stacks, strict=True)):
        return []
    ordered = ([times[time] for time in sorted(times, key=by_number)] for times in timed)
    return [(f"frame {number}", list(frame)) for number, frame in enumerate(zip(*ordered, strict=True), 1)]
