"""Whether doses may be added, by what their headers say, and what their sum then is."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import combinations

from pydicom import Dataset
from pydicom.uid import RTPlanStorage

from gaussiandir.errors import InputError
from gaussiandir.io.dicom.references import item
from gaussiandir.io.radiotherapy.dose_reader import Dose

_WHOLE = {"PLAN", "MULTI_PLAN"}


def dose_type(header: Dataset) -> str:
    return str(header.get("DoseType") or "PHYSICAL").upper()


def summation_type(header: Dataset) -> str:
    return str(header.get("DoseSummationType") or "PLAN").upper()


def sum_warnings(doses: Sequence[Dose]) -> list[str]:
    """Raises InputError where a sum would mean nothing."""
    headers, notes = [dose.header for dose in doses], []
    if relative := [dose.path for dose in doses if dose.header.DoseUnits == "RELATIVE"]:
        if len(doses) > 1:
            raise InputError(f"The dose {relative[0]} is RELATIVE, so it cannot be added to another. Export all in GY.")
        notes.append("The dose is RELATIVE, so its figures are not in gray.")
    if len(types := sorted(set(map(dose_type, headers)))) > 1:
        raise InputError(f"The doses are of different types, {' and '.join(types)}. Export them all as one type.")
    if len(kinds := sorted(set(map(summation_type, headers)))) > 1 and not _WHOLE.issuperset(kinds):
        notes.append(f"The doses cover different parts of a treatment ({', '.join(kinds)}), and are added as they are.")
    for first, second in combinations(doses, 2):
        pair = first.header, second.header
        if first.header.SOPInstanceUID == second.header.SOPInstanceUID:
            notes.append(f"{first.path} and {second.path} are the same dose, which is counted twice.")
        elif _plans(pair[0]).keys() & _plans(pair[1]).keys() and _WHOLE & set(map(summation_type, pair)):
            notes.append(f"{first.path} and {second.path} come from one plan. Check that none of it is counted twice.")
    if not any(map(_plans, headers)):
        notes.append("No dose names its plan, so neither can the result. Some planning systems will not import it.")
    return notes


def describe_sum(headers: Sequence[Dataset]) -> tuple[str, list[Dataset]]:
    """The sum's DoseSummationType and ReferencedRTPlanSequence."""
    plans = {uid: plan for header in headers for uid, plan in _plans(header).items()}
    if not plans:  # Each term that the standard defines requires a plan, but it allows others.
        return "OTHER", []
    kinds = set(map(summation_type, headers))
    if len(plans) == 1 and len(kinds) == 1 and not kinds & _WHOLE and (merged := _merged_beams(headers)):
        return kinds.pop(), [merged]
    named = [
        item(ReferencedSOPClassUID=plan.get("ReferencedSOPClassUID") or RTPlanStorage, ReferencedSOPInstanceUID=uid)
        for uid, plan in plans.items()
    ]
    return "MULTI_PLAN" if len(plans) > 1 else "PLAN", named


def _plans(header: Dataset) -> dict[str, Dataset]:
    plans = header.get("ReferencedRTPlanSequence") or []
    return {str(uid): plan for plan in plans if (uid := plan.get("ReferencedSOPInstanceUID"))}


def _merged_beams(headers: Sequence[Dataset]) -> Dataset | None:
    """The one plan's reference with every dose's beams, if they are all of one fraction group."""
    plans = [plan for header in headers for plan in _plans(header).values()]
    groups = [group for plan in plans for group in plan.get("ReferencedFractionGroupSequence") or []]
    if len(groups) != len(headers) or len({group.get("ReferencedFractionGroupNumber") for group in groups}) > 1:
        return None
    merged = deepcopy(plans[0])
    for keyword in ("ReferencedBeamSequence", "ReferencedBrachyApplicationSetupSequence"):
        if parts := {str(part): part for group in groups for part in group.get(keyword) or []}:
            setattr(merged.ReferencedFractionGroupSequence[0], keyword, list(parts.values()))
    return merged
