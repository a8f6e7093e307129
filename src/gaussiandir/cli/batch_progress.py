"""Progress in the form that Slicer reads from a CLI module's standard output."""

import sys
from html import escape

from gaussiandir.progress import Progress, ProgressCallback


def started() -> Progress:
    """The progress of a whole run, which Slicer is told has begun."""
    whole = Progress(SlicerProgress())
    whole.part(0, 0, "Starting")
    return whole


def within(whole: Progress, start: float, end: float) -> ProgressCallback:
    """For a workflow that fills this stretch. Its own "Done" is left out, as the saving is still to come."""

    def advance(fraction: float, stage: str) -> None:
        if fraction < 1:
            whole.part(start + fraction * (end - start), end, stage)

    return advance


class SlicerProgress:
    """Slicer's own progress bar reads the tags. Python cannot read their text, so each stage has a plain line too."""

    def __init__(self) -> None:
        self._percent, self._stage = -1, ""
        self._tags = not sys.stdout.isatty()

    def __call__(self, fraction: float, stage: str) -> None:
        if stage and stage != self._stage:
            self._stage = stage
            print(f"Stage: {stage}", flush=True)
            self._tag("filter-comment", stage)
        if (percent := round(100 * fraction)) > self._percent:
            self._percent = percent
            self._tag("filter-progress", f"{percent / 100:g}")

    def _tag(self, name: str, text: str) -> None:
        if self._tags:
            print(f"<{name}>{escape(text, quote=False)}</{name}>", flush=True)
