"""A small cohort on disk, whose true motion is a formula."""

import csv
import warnings
from functools import cache

import numpy as np
import SimpleITK as sitk
from support import oblique_grid
from synthetic import KnownPair, rigid

import gaussiandir

BRIEF = {"steps": 40, "coarse_steps": 20, "batch_size": 2048, "prealign": "none"}
BRIEF_FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in BRIEF.items()]
HEADER = "name,fixed,moving,fixed_points,moving_points,fixed_labels,moving_labels"
SHIFTS = {"a": (2, 0, -1), "b": (-2, 1, 0), "c": (0, -2, 2)}


@cache
def known_pair(stem):
    grid = oblique_grid((22, 28, 32), (3.4, 2.8, 2.6))
    return KnownPair(grid, grid, rigid(shift=SHIFTS[stem]), bend=1.0)


def write_pair(folder, stem, like=None):
    pair = known_pair(like or stem)
    for role, points in (("fixed", pair.points), ("moving", pair.fixed_to_moving(pair.points))):
        sitk.WriteImage(getattr(pair, role), folder / f"{stem}_{role}.nrrd")
        sitk.WriteImage(getattr(pair, role) > 600, folder / f"{stem}_{role}_labels.nrrd")
        np.savetxt(folder / f"{stem}_{role}.csv", points, delimiter=",", header="x,y,z", comments="")


def row(stem, name=None):
    files = (f"{stem}_{role}{end}" for end in (".nrrd", ".csv", "_labels.nrrd") for role in ("fixed", "moving"))
    return ",".join([name or stem, *files])


class Study:
    def __init__(self, folder):
        self.folder, self.manifest, self.out = folder, folder / "pairs.csv", folder / "out"
        folder.mkdir(exist_ok=True)
        for stem in SHIFTS:
            write_pair(folder, stem)
        self.lists(row("a"), row("b"))

    def lists(self, *rows, header=HEADER):
        self.manifest.write_text("\n".join([header, *rows]), encoding="utf-8")
        return self

    def run(self, **options):
        with warnings.catch_warnings(action="ignore", category=gaussiandir.RegistrationWarning):
            return gaussiandir.run_cohort(self.manifest, self.out, **{"workers": 0, **BRIEF, **options})

    def table(self):
        with (self.out / "summary.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def error(self, name, like=None):
        """The mean true error of a saved transform, by ITK alone."""
        transform, pair = sitk.ReadTransform(self.out / name / "transform.h5"), known_pair(like or name)
        moved = np.array([transform.TransformPoint(point.tolist()) for point in pair.points])
        return np.linalg.norm(moved - pair.fixed_to_moving(pair.points), axis=1).mean()

    def written_at(self, name):
        return (self.out / name / "transform.h5").stat().st_mtime_ns


def did(summary):
    return {what: count for what, count in summary["this_run"].items() if count}


def statuses(summary):
    return [pair["status"] for pair in summary["pairs"]]
