"""How much of which plans a sum of doses is, in the standard's terms (PS3.3 C.8.8.3)."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from pydicom import Dataset

from gaussiandir.io.dicom.references import item
from gaussiandir.io.radiotherapy.contributions import (
    ENTIRE_DELIVERY,
    OTHER,
    ROUNDING,
    Contribution,
    PlanPart,
    summation_type,
)

_OF_PLANS = {"PLAN", "MULTI_PLAN"}
_OF_GROUP = {"FRACTION", "FRACTION_SESSION"}
_OF_BEAMS, _OF_SETUPS = {"BEAM", "BEAM_SESSION"}, {"BRACHY", "BRACHY_SESSION"}
# The terms that cannot be merged, and what each has to refer to.
_REFERS_TO = {
    "CONTROL_POINT": "ReferencedRTPlanSequence",
    "RECORD": "ReferencedTreatmentRecordSequence",
    "PLAN_OVERVIEW": "PlanOverviewSequence",
}


def summation_of(contributions: Sequence[Contribution], headers: Sequence[Dataset]) -> Dataset:
    """DoseSummationType and the references that go with it. It is OTHER unless a defined term is true of the sum."""
    kinds = {each.kind for each in contributions}
    kind, parts = min(kinds), list(dict.fromkeys(part for each in contributions for part in each.parts))
    plans = [_plan(part) for part in {part.plan: part for part in parts}.values()]
    if _is_each_once(contributions):
        is_one_dose = len({each.uid for each in contributions}) == 1 and summation_type(headers[0]) == kind
        if is_one_dose and headers[0].get(_REFERS_TO.get(kind, "")):
            kept = ("ReferencedRTPlanSequence", _REFERS_TO[kind])
            return item(DoseSummationType=kind, **{name: headers[0].get(name) for name in kept if name in headers[0]})
        if all(each.parts for each in contributions):
            if kinds <= _OF_PLANS and (len(plans) > 1 or kinds == {"PLAN"}):
                return item(DoseSummationType="MULTI_PLAN" if plans[1:] else "PLAN", ReferencedRTPlanSequence=plans)
            if len(kinds) == len(plans) == 1 and (group := _fraction_group(kind, parts)):
                plans[0].ReferencedFractionGroupSequence = [group]
                return item(DoseSummationType=kind, ReferencedRTPlanSequence=plans)
    return item(DoseSummationType=OTHER)  # The standard allows no reference to a plan with it.


def _is_each_once(contributions: Sequence[Contribution]) -> bool:
    """Whether the weights of each part add up to 1, and no part lies in another. Two sessions are two parts."""
    alike: dict[object, list[Contribution]] = defaultdict(list)
    for each in contributions:
        alike[(each.kind, frozenset(each.parts)) if each.kind in ENTIRE_DELIVERY else each.uid].append(each)
    is_whole = all(abs(sum(each.weight for each in group) - 1) <= _slack(group) for group in alike.values())
    return is_whole and not any(first[0].overlaps(second[0]) for first, second in combinations(alike.values(), 2))


def _slack(group: Sequence[Contribution]) -> float:
    return ROUNDING if len(group) > 1 else 1e-6


def _plan(part: PlanPart) -> Dataset:
    return item(ReferencedSOPClassUID=part.plan_class, ReferencedSOPInstanceUID=part.plan)


def _fraction_group(kind: str, parts: Sequence[PlanPart]) -> Dataset | None:
    """The one group with all the beams or setups, if the doses name what their type calls for."""
    groups, beams, setups = ({getattr(part, name) for part in parts} for name in ("group", "beam", "setup"))
    if len(groups) > 1 or None in groups:
        return None
    group = item(ReferencedFractionGroupNumber=parts[0].group)
    if kind in _OF_BEAMS and None not in beams:
        group.ReferencedBeamSequence = [item(ReferencedBeamNumber=number) for number in sorted(beams)]
    elif kind in _OF_SETUPS and None not in setups:
        group.ReferencedBrachyApplicationSetupSequence = [
            item(ReferencedBrachyApplicationSetupNumber=number) for number in sorted(setups)
        ]
    elif kind not in _OF_GROUP:
        return None
    return group
