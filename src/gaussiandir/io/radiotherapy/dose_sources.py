"""Whether doses may be added: they must be of one kind, and no radiation may be counted twice."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from pydicom import Dataset

from gaussiandir.errors import InputError
from gaussiandir.io.radiotherapy.contributions import ENTIRE_DELIVERY, ROUNDING, Contribution
from gaussiandir.io.radiotherapy.dose_reader import Dose

_OF_ONE_SESSION = {"FRACTION_SESSION", "BEAM_SESSION", "BRACHY_SESSION", "CONTROL_POINT"}
# The number that tells two doses of this type and of one plan apart.
_TOLD_BY = {"FRACTION": "group", "BEAM": "beam", "BRACHY": "setup"}


class _Entry(NamedTuple):
    term: int
    dose: Dose
    contribution: Contribution


def dose_type(header: Dataset) -> str:
    return str(header.get("DoseType") or "PHYSICAL").upper()


def sum_warnings(doses: Sequence[Dose], contributions: Sequence[Sequence[Contribution]]) -> list[str]:
    """Raises InputError where a sum would mean nothing, or count something twice. Each dose has its contributions."""
    notes = []
    if relative := [dose.path for dose in doses if dose.header.DoseUnits == "RELATIVE"]:
        if len(doses) > 1:
            raise InputError(f"The dose {relative[0]} is RELATIVE, so it cannot be added to another. Export all in GY.")
        notes.append("The dose is RELATIVE, so its figures are not in gray.")
    if len(types := sorted({dose_type(dose.header) for dose in doses})) > 1:
        raise InputError(f"The doses are of different types, {' and '.join(types)}. Export them all as one type.")
    entries = [_Entry(term, dose, each) for term, dose in enumerate(doses) for each in contributions[term]]
    if len(kinds := sorted({each.contribution.kind for each in entries})) > 1 and kinds != ["MULTI_PLAN", "PLAN"]:
        notes.append(f"The doses cover different parts of a treatment ({', '.join(kinds)}), and are added as they are.")
    related = [{place for place, other in enumerate(entries) if _are_related(each, other)} for each in entries]
    for (a, first), (b, second) in combinations(enumerate(entries), 2):
        if first.term != second.term and b in related[a]:
            notes += _checked_pair(first, second, [entries[place].contribution for place in related[a] & related[b]])
    return list(dict.fromkeys(notes))


def _are_related(first: _Entry, second: _Entry) -> bool:
    ours, theirs = first.contribution, second.contribution
    return ours.uid == theirs.uid or _share_a_source(first, second) or ours.overlaps(theirs)


def _share_a_source(first: _Entry, second: _Entry) -> bool:
    ours, theirs = ({each.contribution.uid, each.dose.header.SOPInstanceUID} for each in (first, second))
    our_sources, their_sources = set(first.contribution.sources), set(second.contribution.sources)
    return bool(ours & their_sources or theirs & our_sources or our_sources & their_sources)


def _checked_pair(first: _Entry, second: _Entry, all_related: Sequence[Contribution]) -> list[str]:
    """`all_related` are the contributions that may hold the same radiation as these two, which are among them."""
    if sum(each.weight for each in all_related) <= 1 + ROUNDING:
        return []
    ours, theirs, both = first.contribution, second.contribution, f"{first.dose.path} and {second.dose.path}"
    entire = sum(each.weight for each in all_related if each.kind in ENTIRE_DELIVERY)
    repeated = [
        f"A {ours.kind} dose is a whole course, and with these weights one is counted {entire:.3g} times. "
        "If each registration stands for a part of the course, give weights that add up to 1."
    ] * (entire > 1 + ROUNDING)
    if ours.uid == theirs.uid:
        if len(ours.route) == len(theirs.route) and not ours.came_as(theirs):
            return repeated
        is_itself = first.dose.header.SOPInstanceUID == second.dose.header.SOPInstanceUID
        raise _twice(f"{both} {'are' if is_itself else 'hold'} the same dose")
    if _share_a_source(first, second):
        raise _twice(f"{both} hold the same dose, as one or both were composed from it")
    kinds = {ours.kind, theirs.kind}
    if len(kinds) == 1 and ours.kind in ENTIRE_DELIVERY:
        number = _TOLD_BY.get(ours.kind, "plan")
        if any(getattr(part, number) is None for part in (*ours.parts, *theirs.parts)):
            return [f"Two {ours.kind} doses of one plan do not name their {number}. Check that those differ."]
        if ours.came_as(theirs):
            raise _twice(f"{both} are each the whole delivery of the same {number}")
        return repeated  # Calculated on different scans.
    is_within_course = kinds <= ENTIRE_DELIVERY or (kinds & ENTIRE_DELIVERY and entire > 0.999)
    if is_within_course or (len(kinds) == 2 and kinds <= _OF_ONE_SESSION and ours.came_as(theirs)):
        raise _twice(f"{both} are a {ours.kind} and a {theirs.kind} dose of one plan, and one includes the other")
    return []


def _twice(cause: str) -> InputError:
    return InputError(
        f"{cause}, so it would be counted twice. Give it once, with --weights for a multiple of it; "
        "or give weights that add up to 1."
    )
