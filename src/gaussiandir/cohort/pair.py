"""One row of a manifest as work to be done."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gaussiandir.cohort.method import CohortMethod
from gaussiandir.errors import InputError
from gaussiandir.io.images.photographs import read_photograph
from gaussiandir.io.images.picture_files import is_picture
from gaussiandir.io.manifest import ManifestRow
from gaussiandir.registration.fundus import shows_fundus
from gaussiandir.results.landmarks import both_or_neither
from gaussiandir.retina.settings import RetinaSettings


@dataclass(frozen=True)
class Pair:
    """Registering sees only `inputs`, and `truth` is for scoring. A pair with a `result` only has to be scored."""

    method: CohortMethod
    inputs: dict[str, Path]
    truth: dict[str, Path]
    result: Path | None = None

    @property
    def sources(self) -> dict[str, dict[str, Path]]:
        """The files that its worker reads."""
        return {"truth": self.truth} if self.result else {"inputs": self.inputs, "truth": self.truth}


def pair_of(row: ManifestRow, method: CohortMethod) -> Pair:
    """Raises InputError for a bad row."""
    if row.problem:
        raise InputError(row.problem)
    truth = {column: file for column, file in row.files.items() if column.endswith(("_points", "_labels"))}
    inputs = {column: file for column, file in row.files.items() if column not in truth}
    for kind in ("points", "labels"):
        both_or_neither(truth.get(f"fixed_{kind}"), truth.get(f"moving_{kind}"), kind)
    if not isinstance(method.settings, RetinaSettings) and is_photograph(inputs["fixed"]):
        if method.name == "dense":
            raise InputError("It is a pair of photographs, and the dense method needs volumes. Leave the method out.")
        method = method.for_photographs()
    if len(inputs) > 2 and method.name != "gaussian":
        raise InputError(f"It gives a mask, which the {method.name} method cannot use. Empty that cell.")
    return Pair(method, inputs, truth)


def is_photograph(path: Path) -> bool:
    """Whether it is a picture of a fundus, which has a method of its own."""
    with suppress(InputError):  # The reader will say what is wrong with it.
        return is_picture(path) and shows_fundus(read_photograph(path, "fixed image"))
    return False
