"""The default pipeline, which needs neither torch nor a download."""

from functools import partial

from gaussiandir.errors import NoReliableMatch
from gaussiandir.progress import Progress
from gaussiandir.retina.alignment import Alignment, Pipeline
from gaussiandir.retina.check import check_vessels
from gaussiandir.retina.gaussian.curved import curved_fit
from gaussiandir.retina.gaussian.refine import refined
from gaussiandir.retina.gaussian.starts import starts
from gaussiandir.retina.photograph import Photograph
from gaussiandir.retina.pipelines import Choice


def global_alignment(fixed: Photograph, moving: Photograph, progress: Progress) -> Alignment:
    """The fit that most vessels agree with. A convincing one ends the search."""
    tried = []
    for source, start in starts(fixed, moving, progress):
        try:
            model, matches = curved_fit(fixed, moving, start)
        except NoReliableMatch:
            continue
        check = check_vessels(fixed, moving, model)
        tried.append((check, Alignment(model, matches, {"start": source})))
        if check.is_convincing:
            break
    if not tried:
        raise NoReliableMatch("no turn or shift lays the vessels on each other, as with different eyes or no overlap")
    check, best = max(tried, key=lambda each: (each[0].is_match, each[0].agreeing))
    check.require_match()
    return best


def _align(seed: int, fixed: Photograph, moving: Photograph, progress: Progress) -> Alignment:
    found = global_alignment(fixed, moving, progress.part(0, 0.6, "Matching keypoints"))
    whole, count = refined(fixed, moving, found.fixed_to_moving, seed, progress.part(0.6, 1, "Fitting the Gaussians"))
    return Alignment(whole, found.matches, found.details | {"gaussians": count})


def load(choice: Choice) -> Pipeline:
    return partial(_align, choice.settings.seed)
