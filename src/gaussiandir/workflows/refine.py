"""The earlier result that a refinement builds on."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.report import described_grid
from gaussiandir.io.transforms import TransformSource
from gaussiandir.workflows.result import REPORT, TRANSFORM, Result, load
from gaussiandir.workflows.signature import is_registered


@dataclass(frozen=True)
class Earlier:
    transform: TransformSource
    report: dict[str, Any] | None  # None for a bare transform

    @classmethod
    def of(cls, source: Result | TransformSource, initial_transform: object, *guidance: object) -> Self:
        if initial_transform is not None:
            raise InputError("A refinement starts from the result that it refines. Leave the initial transform out.")
        if all(points is None for points in guidance):
            raise InputError("A refinement works around guidance points. Give them for the fixed and the moving image.")
        if isinstance(source, str | os.PathLike):
            path = Path(source)
            # A result's own transform brings its report, so that its guidance points are still known.
            folder = path.parent if path.name == TRANSFORM and (path.parent / REPORT).exists() else path
            source = load(folder) if folder.is_dir() else path
        return cls(source.transform, source.report) if isinstance(source, Result) else cls(source, None)

    @property
    def cautions(self) -> list[str]:
        failed = self.report is not None and self.report["status"] == "failed"
        return [
            "The refined result had failed, and away from the guidance points it is unchanged. Check all of it."
        ] * failed

    def check_scans(self, fixed: Volume, moving: Volume) -> None:
        if self.report is None:
            return
        for role, scan in (("fixed", fixed), ("moving", moving)):
            if not (described_grid(self.report[role]).matches(scan.grid) and is_registered(self.report, role, scan)):
                raise InputError(
                    f"The result to refine was made for another {role} image. Give the same images, in the same order."
                )
