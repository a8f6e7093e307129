"""The structures that a job works on."""

from collections.abc import Sequence

from gaussiandir.errors import InputError
from gaussiandir.io.dicom.text import folded
from gaussiandir.io.radiotherapy.contour_stack import ContourStack, NotAStack, stack_of
from gaussiandir.io.radiotherapy.structures import Structure, StructureSet
from gaussiandir.workflows.radiotherapy.pair import Scan

Drawn = tuple[Structure, ContourStack | None]


def drawn_on(
    found: StructureSet, scan: Scan, only: str | Sequence[str] | None, *, needs_all: bool = False
) -> tuple[list[Drawn], list[str]]:
    """Each wanted structure with its closed contours, if it has any, and what is left out.

    With `needs_all`, a structure that cannot be used is refused: whoever imports the others would not miss it.
    """
    drawn, notes = [], []

    def leave_out(structure: Structure, cause: str) -> None:
        if needs_all:
            raise InputError(
                f"{structure.name} of {found.path} cannot be carried, as {cause}. "
                "Choose the other structures with --only, or export the set without it."
            )
        notes.append(f"{structure.name} is left out, as {cause}.")

    for structure in _wanted(found, [only] if isinstance(only, str) else only):
        is_drawn = structure.outlines or len(structure.points)
        if is_drawn and scan.frame and structure.frame_of_reference not in ("", scan.frame):
            leave_out(structure, "it is in another frame of reference")
            continue
        try:
            drawn.append((structure, stack := stack_of(structure, scan.grid)))
        except NotAStack as error:
            leave_out(structure, f"its contours {error}")
            continue
        if structure.outlines and stack is None:
            notes.append(f"The contours of {structure.name} enclose nothing, so it is empty.")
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
    known, wanted = {folded(each.name) for each in found.structures}, {folded(name): name for name in names}
    if missing := [name for key, name in wanted.items() if key not in known]:
        listed = ", ".join(repr(structure.name) for structure in found.structures)
        raise InputError(f"The structure set has no {missing[0]!r}. Choose among {listed}.")
    return [structure for structure in found.structures if folded(structure.name) in wanted]
