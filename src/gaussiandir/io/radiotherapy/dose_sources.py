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


def sum_warnings(
    doses: Sequence[Dose], contributions: Sequence[Sequence[Contribution]], *, is_weighted: bool
) -> list[str]:
    """Raises InputError where a sum would mean nothing, or count something twice. Each dose has its contributions.

    Where only the headers speak against a sum, a user who gives weights has said how often each dose counts.
    """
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
            shared = [entries[place].contribution for place in related[a] & related[b]]
            if doubt := _doubt(first, second, shared):
                if not is_weighted:
                    raise InputError(
                        f"{first.dose.path} and {second.dose.path} {doubt}, so it would be counted twice. "
                        "Give it once, or say with --weights how much of each was delivered."
                    )
                notes.append(f"Doses {first.term + 1} and {second.term + 1} {doubt}. Check their weights.")
    return list(dict.fromkeys(notes))


def _are_related(first: _Entry, second: _Entry) -> bool:
    ours, theirs = first.contribution, second.contribution
    return ours.uid == theirs.uid or _share_a_source(first, second) or ours.overlaps(theirs)


def _share_a_source(first: _Entry, second: _Entry) -> bool:
    ours, theirs = ({each.contribution.uid, each.dose.header.SOPInstanceUID} for each in (first, second))
    our_sources, their_sources = set(first.contribution.sources), set(second.contribution.sources)
    return bool(ours & their_sources or theirs & our_sources or our_sources & their_sources)


def _doubt(first: _Entry, second: _Entry, all_related: Sequence[Contribution]) -> str:
    """Why the two may count something twice, if they may. Raises InputError if they surely do.

    `all_related` are the contributions that may hold the same radiation as these two, which are among them.
    """
    if sum(each.weight for each in all_related) <= 1 + ROUNDING:
        return ""
    ours, theirs, both = first.contribution, second.contribution, f"{first.dose.path} and {second.dose.path}"
    entire = sum(each.weight for each in all_related if each.kind in ENTIRE_DELIVERY)
    if ours.uid == theirs.uid:
        if len(ours.route) == len(theirs.route) and not ours.came_as(theirs):  # As on each phase, or on each day.
            return f"hold the same {ours.kind} dose, which is a whole course" * (entire > 1 + ROUNDING)
        is_itself = first.dose.header.SOPInstanceUID == second.dose.header.SOPInstanceUID
        raise _twice(f"{both} {'are' if is_itself else 'hold'} the same dose")
    if _share_a_source(first, second):  # By which registration is not recorded.
        return "hold the same dose, as one or both were composed from it"
    kinds = {ours.kind, theirs.kind}
    if len(kinds) == 1 and ours.kind in ENTIRE_DELIVERY:
        part = _TOLD_BY.get(ours.kind, "plan")
        # A plan usually has one fraction group, but several beams, which some systems export without their numbers.
        is_named = all(getattr(each, part) is not None for each in (*ours.parts, *theirs.parts))
        return f"are each the whole delivery of the same {part}" * (is_named or part == "group")
    is_within_course = kinds <= ENTIRE_DELIVERY or (kinds & ENTIRE_DELIVERY and entire > 0.999)
    if is_within_course or (len(kinds) == 2 and kinds <= _OF_ONE_SESSION and ours.came_as(theirs)):
        raise _twice(f"{both} are a {ours.kind} and a {theirs.kind} dose of one plan, and one includes the other")
    return ""


def _twice(cause: str) -> InputError:
    return InputError(
        f"{cause}, so it would be counted twice. Give it once, with --weights for a multiple of it; "
        "or give weights that add up to 1."
    )
