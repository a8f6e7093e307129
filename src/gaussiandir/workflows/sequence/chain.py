"""Registering the phases in turn, each from its neighbour."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gaussiandir.errors import InputError, RegistrationWarning
from gaussiandir.gaussian import engine
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.plan import shortened
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.io.conversion import image_of
from gaussiandir.io.images import ImageSource
from gaussiandir.progress import Progress
from gaussiandir.settings import Settings
from gaussiandir.workflows.dicom.series import patient_warning
from gaussiandir.workflows.register import register
from gaussiandir.workflows.result import Result
from gaussiandir.workflows.sequence.phases import Phase

# With fewer phases, neighbours are too far apart for a short fit.
_MANY_PHASES = 6

Fields = Mapping[str, GaussianField]


def arms(count: int, reference: int, closed: bool) -> list[list[int]]:
    """The phases after the reference and those before it, outward. Around a closed cycle, each goes half way."""
    ahead = count // 2 if closed else count - 1 - reference
    return [
        [(reference + step) % count for step in range(1, ahead + 1)],
        [(reference - step) % count for step in range(1, count - ahead)],
    ]


@dataclass(frozen=True, eq=False)
class Chain:
    """`settings` must be resolved."""

    phases: list[Phase]
    reference: Phase
    preset: str | None
    settings: Settings
    mask: ImageSource | None

    def results(self, closed: bool, progress: Progress) -> Iterator[tuple[Phase, Result]]:
        """Every phase but the reference. Each is compared with the reference itself, so errors do not add up."""
        farthest, done, count = self._farthest(), 0, len(self.phases) - 1
        brief = shortened(self.settings) if len(self.phases) >= _MANY_PHASES else self.settings
        for arm in arms(len(self.phases), self.phases.index(self.reference), closed):
            last: Phase = self.reference
            fields: Fields = {}
            for phase in (self.phases[place] for place in arm):
                part = progress.part(done / count, (done + 1) / count, f"Phase {phase.name}")
                result, found = self._register(phase, brief, engine.Neighbour(fields, farthest), part.part(0, 0.9))
                result.report["started_from"] = last.name
                if result.status == "failed" and (fields or brief != self.settings):
                    afresh = engine.Neighbour({}, farthest)
                    result, found = self._register(phase, self.settings, afresh, part.part(0.9, 1))
                    result.report["started_from"] = None
                if result.status != "failed":
                    last, fields = phase, found
                done += 1
                yield phase, result

    def _farthest(self) -> Volume:
        grid = self.reference.volume.grid
        steps = np.maximum(np.array(grid.shape) // 32, 1)
        sparse = grid.lattice((0, 0, 0), steps, (np.array(grid.shape) - 1) // steps + 1)
        values = [resampled(phase.volume, sparse, nearest=True).array.astype(float) for phase in self.phases]
        own = values[self.phases.index(self.reference)]
        return self.phases[int(np.argmax([np.nansum((each - own) ** 2) for each in values]))].volume

    def _register(
        self, phase: Phase, settings: Settings, neighbour: engine.Neighbour, progress: Progress
    ) -> tuple[Result, Fields]:
        fields: dict[str, GaussianField] = {}

        def fit(*arguments: Any) -> engine.Fit:
            found = engine.fit(*arguments, neighbour=neighbour)  # type: ignore[misc]
            fields.update({part.name: field for part, field in zip(found.parts, found.fields, strict=True)})
            return found

        def report(fraction: float, stage: str) -> None:
            progress.part(fraction, 1, f"{progress.stage}, {stage.lower()}")

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RegistrationWarning)  # they come again, with the phase's name
                result = register(
                    image_of(self.reference.volume),
                    image_of(phase.volume),
                    preset=self.preset,
                    settings=asdict(settings),
                    fixed_mask=self.mask,
                    progress=report,
                    cancel=progress.cancel,
                    _fit=fit,
                )
        except InputError as error:
            raise InputError(f"With phase {self.reference.name} fixed and {phase.name} moving: {error}") from error
        for role, each in (("fixed", self.reference), ("moving", phase)):
            result.report[role] |= {"path": each.path} | ({"series": each.series.key} if each.series else {})
        result.report["warnings"][:0] = patient_warning(self.reference.series, phase.series)
        return result, fields
