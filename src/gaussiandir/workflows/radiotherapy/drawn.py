"""The structures that a job works on."""

from collections.abc import Sequence

from gaussiandir.errors import InputError
from gaussiandir.io.radiotherapy.contour_stack import ContourStack, NotAStack, stack_of
from gaussiandir.io.radiotherapy.structures import Structure, StructureSet
from gaussiandir.workflows.radiotherapy.pair import Scan

Drawn = tuple[Structure, ContourStack | None]


def drawn_on(found: StructureSet, scan: Scan, only: str | Sequence[str] | None) -> tuple[list[Drawn], list[str]]:
    """Each wanted structure with its closed contours, if it has any, and what is left out."""
    drawn, notes = [], []
    for structure in _wanted(found, [only] if isinstance(only, str) else only):
        if scan.frame and structure.frame_of_reference not in ("", scan.frame):
            notes.append(f"{structure.name} is left out, as it is in another frame of reference.")
            continue
        try:
            drawn.append((structure, stack_of(structure.outlines, scan.grid) if structure.outlines else None))
        except NotAStack as error:
            notes.append(f"{structure.name} is left out, as its contours {error}.")
            continue
        if structure.omitted:
            notes.append(f"The {' and '.join(structure.omitted)} contours of {structure.name} are left out.")
    shapes = [shape for structure, _ in drawn for shape in (*structure.outlines, structure.points) if len(shape)]
    if not shapes:
        cause = " ".join([f"The structure set {found.path} has no usable closed contours or points.", *notes])
        raise InputError(f"{cause} Choose other structures, or export it again.")
    if not any(scan.grid.contains(shape).any() for shape in shapes):
        raise InputError(f"No contour of {found.path} lies within its scan. Check that they belong together.")
    return drawn, notes


def _wanted(found: StructureSet, names: Sequence[str] | None) -> list[Structure]:
    if not names:
        return found.structures
    known = {structure.name.casefold(): structure for structure in found.structures}
    wanted = {name.strip().casefold(): name for name in names}
    if missing := [name for key, name in wanted.items() if key not in known]:
        listed = ", ".join(repr(structure.name) for structure in found.structures)
        raise InputError(f"The structure set has no {missing[0]!r}. Choose among {listed}.")
    return [structure for key, structure in known.items() if key in wanted]
