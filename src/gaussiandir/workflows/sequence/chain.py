"""Registering the phases in turn, each from its neighbour."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.plan import Plan, shortened
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.io.conversion import image_of
from gaussiandir.io.images import ImageSource
from gaussiandir.progress import Progress
from gaussiandir.workflows.register import Request, registered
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


def least_like(reference: Phase, phases: list[Phase]) -> Phase:
    grid = reference.volume.grid
    steps = np.maximum(np.array(grid.shape) // 32, 1)
    sparse = grid.lattice((0, 0, 0), steps, (np.array(grid.shape) - 1) // steps + 1)
    values = [resampled(phase.volume, sparse, nearest=True).array.astype(float) for phase in phases]
    own = values[phases.index(reference)]
    return phases[int(np.argmax([np.nansum((each - own) ** 2) for each in values]))]


@dataclass(frozen=True, eq=False)
class Chain:
    phases: list[Phase]
    reference: Phase
    preset: str | None
    plan: Plan
    mask: ImageSource | None
    farthest: Volume

    def results(self, closed: bool, progress: Progress) -> Iterator[tuple[Phase, Result]]:
        """Every phase but the reference. Each is compared with the reference itself, so errors do not add up."""
        done, count = 0, len(self.phases) - 1
        brief = shortened(self.plan) if len(self.phases) >= _MANY_PHASES else self.plan
        for arm in arms(len(self.phases), self.phases.index(self.reference), closed):
            last: Phase = self.reference
            fields: Fields = {}
            for phase in (self.phases[place] for place in arm):
                part = progress.part(done / count, (done + 1) / count, f"Phase {phase.name}")
                result, found = self._register(phase, brief, fields, part.part(0, 0.9))
                result.report["started_from"] = last.name
                if result.status == "failed" and (fields or brief != self.plan):
                    result, found = self._register(phase, self.plan, {}, part.part(0.9, 1))
                    result.report["started_from"] = None
                if result.status != "failed":
                    last, fields = phase, found
                done += 1
                yield phase, result

    def _register(self, phase: Phase, plan: Plan, neighbour: Fields, progress: Progress) -> tuple[Result, Fields]:
        def report(fraction: float, stage: str) -> None:
            progress.part(fraction, 1, f"{progress.stage}, {stage.lower()}")

        images = image_of(self.reference.volume), image_of(phase.volume)
        series = self.reference.series, phase.series
        request = Request(
            *images, self.preset, plan, self.mask, neighbour=neighbour, farthest=self.farthest, series=series
        )
        try:
            result, fields = registered(request, report, progress.cancel)
        except InputError as error:
            raise InputError(f"With phase {self.reference.name} fixed and {phase.name} moving: {error}") from error
        for role, each in (("fixed", self.reference), ("moving", phase)):
            result.report[role]["path"] = each.path
        return result, fields
