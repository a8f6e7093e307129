"""What study.tar.xz holds, and how a result in it is measured: by the release for recorded.json, and by the tests."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

import gaussiandir

ARCHIVE, RECORDED = (Path(__file__).with_name(name) for name in ("study.tar.xz", "recorded.json"))
# The release stores absolute paths, and they all start with this.
MADE_IN = "/tmp/study"


class Scan(NamedTuple):
    image: str
    labels: str
    points: str


def scan(name, suffix=".nrrd"):
    return Scan(f"scans/{name}{suffix}", f"scans/{name}-labels{suffix}", f"scans/{name}.csv")


VOLUMES = scan("fixed"), scan("moving")
SLICES = scan("fixed-slice"), scan("moving-slice")
PHASES = scan("phase0"), scan("phase1"), scan("phase2")
PHOTOGRAPHS = scan("first", ".png"), scan("second", ".png")
SERIES = VOLUMES[0]._replace(image="export/planning"), VOLUMES[1]._replace(image="export/week3")

# Each result's folder, with its fixed and its moving scan.
RESULTS = {
    "gaussian": VOLUMES,
    "plane": SLICES,
    "refined": VOLUMES,
    "inverse": VOLUMES[::-1],
    "dense": VOLUMES,
    "large": VOLUMES,
    "retina": PHOTOGRAPHS,
    "plan": SERIES,
    "sequence/phases/phase1": PHASES[:2],
    "cohort/first": VOLUMES,
    "benchmark/gaussian/eye": PHOTOGRAPHS,
}

_EACH_LINE = """
import contextlib, io, json, runpy, sys

answers = {}
for line in sys.argv[1:]:
    sys.argv = ["gaussiandir", *line.split()]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            runpy.run_module("gaussiandir", run_name="__main__")
        except SystemExit as stop:
            answers[line] = stop.code or 0, printed.getvalue()
print(json.dumps(answers))
"""


def shell(*lines):
    """The exit status and the output of `python -m gaussiandir LINE` for each line, from one process."""
    return json.loads(subprocess.check_output([sys.executable, "-c", _EACH_LINE, *lines]))


def points_of(scan):
    return np.loadtxt(scan.points, delimiter=",", skiprows=1)


def evidence(fixed, moving):
    points = {"fixed_points": fixed.points, "moving_points": moving.points}
    return points | {"fixed_labels": fixed.labels, "moving_labels": moving.labels}


def figures(image):
    """A mirrored, shifted or misplaced image gives other ones."""
    array = sitk.GetArrayFromImage(image).astype(float)
    ramp = np.linspace(0, 1, array.size).reshape(array.shape)
    return {
        "size": list(image.GetSize()),
        "place": [*image.GetOrigin(), *image.GetSpacing(), *image.GetDirection()],
        "sums": [float(np.abs(array).sum()), float(np.abs(array * ramp).sum())],
    }


def measures(name):
    """Of a result in the current folder."""
    result, (fixed, moving) = gaussiandir.load(name), RESULTS[name]
    return {
        "status": result.status,
        "warnings": result.warnings,
        "fixed_to_moving": result.fixed_to_moving(points_of(fixed)).tolist(),
        "moving_to_fixed": result.moving_to_fixed(points_of(moving)).tolist(),
        "warp_image": figures(result.warp_image(moving.image)),
        "warp_labels": figures(result.warp_labels(fixed.labels, to="moving")),
        "field": figures(result.displacement_field()),
        "inverse_field": figures(result.displacement_field(on="moving")),
        "jacobian": figures(result.jacobian()),
        "evaluate": gaussiandir.evaluate(result, **evidence(fixed, moving)),
        # A benchmark keeps no warped photographs.
        **({} if name.startswith("benchmark") else {"warped": figures(result.warped)}),
    }
