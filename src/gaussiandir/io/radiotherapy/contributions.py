"""What a dose consists of: which part of which plan, how often, and carried by which registrations.

A sum of ours keeps this list in a private attribute. The standard names a sum's sources, but has no place for their
weights and registrations, without which a further fraction could not be told from a dose that is given again.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.uid import RTDoseStorage, RTPlanStorage

from gaussiandir.io.dicom.derived import OWN_GROUP
from gaussiandir.io.dicom.tags import MANUFACTURER

# The standard allows terms of one's own, and each of its own says how much of a plan the dose is.
OTHER = "OTHER"
ENTIRE_DELIVERY = {"PLAN", "MULTI_PLAN", "FRACTION", "BEAM", "BRACHY"}
# Weights such as three of 0.33 are meant to add up to 1.
ROUNDING = 0.011

_FORMAT_VERSION, _ELEMENT = 1, 0x01
_SAME_MOTION_MM = 0.01


class PlanPart(NamedTuple):
    """A plan, one of its fraction groups, or one beam or brachytherapy setup of that. None stands for all."""

    plan: str
    plan_class: str
    group: int | None = None
    beam: int | None = None
    setup: int | None = None

    def overlaps(self, other: "PlanPart") -> bool:
        numbers = zip(self[2:], other[2:], strict=True)
        return self.plan == other.plan and all(a is None or b is None or a == b for a, b in numbers)


class Motion(NamedTuple):
    """A registration, known by the series that it carries from and by where it takes some points."""

    series: str
    landings: list[float]

    def matches(self, other: "Motion") -> bool:
        is_one_scan = self.series == other.series or not (self.series and other.series)
        return is_one_scan and np.allclose(self.landings, other.landings, rtol=0, atol=_SAME_MOTION_MM)


@dataclass(frozen=True, eq=False)
class Contribution:
    """One planning system's dose. `sources` are the UIDs of the doses that it says it was composed from."""

    uid: str
    kind: str
    parts: list[PlanPart]
    sources: list[str]
    weight: float
    route: list[Motion]

    def overlaps(self, other: "Contribution") -> bool:
        return any(ours.overlaps(theirs) for ours in self.parts for theirs in other.parts)

    def came_as(self, other: "Contribution") -> bool:
        return len(self.route) == len(other.route) and all(map(Motion.matches, self.route, other.route))


def summation_type(header: Dataset) -> str:
    return str(header.get("DoseSummationType") or OTHER).upper()


def contributions_of(header: Dataset, weight: float, motion: Motion | None) -> list[Contribution]:
    """Of a dose that is weighted and carried now."""
    found = _recorded(header) or [
        Contribution(str(header.SOPInstanceUID), summation_type(header), list(_parts(header)), _sources(header), 1, [])
    ]
    further = [motion] if motion else []
    return [replace(each, weight=each.weight * weight, route=each.route + further) for each in found]


def record_contributions(contributions: Sequence[Contribution], dataset: Dataset) -> None:
    record = {"format_version": _FORMAT_VERSION, "of": dataset.SOPInstanceUID, "doses": [*map(asdict, contributions)]}
    dataset.private_block(OWN_GROUP, MANUFACTURER, create=True).add_new(_ELEMENT, "UT", json.dumps(record))


def _recorded(header: Dataset) -> list[Contribution]:
    """None in another system's dose, even if that has copied our attribute into it."""
    with suppress(KeyError, TypeError, ValueError):
        record = json.loads(header.private_block(OWN_GROUP, MANUFACTURER)[_ELEMENT].value)
        if (record["format_version"], record["of"]) == (_FORMAT_VERSION, header.SOPInstanceUID):
            return [
                Contribution(
                    each["uid"],
                    each["kind"],
                    [PlanPart(*part) for part in each["parts"]],
                    list(each["sources"]),
                    float(each["weight"]),
                    [Motion(*motion) for motion in each["route"]],
                )
                for each in record["doses"]
            ]
    return []


def _parts(header: Dataset) -> Iterator[PlanPart]:
    for plan in header.get("ReferencedRTPlanSequence") or []:
        if not (uid := plan.get("ReferencedSOPInstanceUID")):
            continue
        whole = PlanPart(str(uid), str(plan.get("ReferencedSOPClassUID") or RTPlanStorage))
        for group in plan.get("ReferencedFractionGroupSequence") or [Dataset()]:
            part = whole._replace(group=_number(group, "ReferencedFractionGroupNumber"))
            beams = group.get("ReferencedBeamSequence") or []
            setups = group.get("ReferencedBrachyApplicationSetupSequence") or []
            yield from [
                *(part._replace(beam=_number(each, "ReferencedBeamNumber")) for each in beams),
                *(part._replace(setup=_number(each, "ReferencedBrachyApplicationSetupNumber")) for each in setups),
            ] or [part]


def _number(entry: Dataset, keyword: str) -> int | None:
    return int(value) if isinstance(value := entry.get(keyword), int) else None


def _sources(header: Dataset) -> list[str]:
    named = header.get("ReferencedInstanceSequence") or []
    doses = (each for each in named if each.get("ReferencedSOPClassUID") == RTDoseStorage)
    return [str(uid) for each in doses if (uid := each.get("ReferencedSOPInstanceUID"))]
