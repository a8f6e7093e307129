"""How well the quality report's distrust map predicts the true landmark error, beside simpler predictors."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from compare import read_pairs
from scipy import ndimage, stats

import gaussiandir
from gaussiandir.io.images.image_files import write_image
from gaussiandir.phantoms.chest import breathing_phantom

MAP = "the distrust map"
_RESIDUAL_BLUR = 2.0  # voxels
_PHANTOM_POINTS = 5000
_MARKED = 0.1  # of a pair's landmarks

Columns = dict[str, np.ndarray]


def values_at(image: sitk.Image, points: np.ndarray) -> np.ndarray:
    indices = np.array([image.TransformPhysicalPointToContinuousIndex(point) for point in points.tolist()])
    return ndimage.map_coordinates(sitk.GetArrayFromImage(image), indices.T[::-1], order=1, mode="nearest")


def area_under_curve(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The chance that a positive scores above a negative."""
    if is_positive.all() or not is_positive.any():
        return np.nan
    wins = stats.mannwhitneyu(scores[is_positive], scores[~is_positive]).statistic
    return float(wins / is_positive.sum() / (~is_positive).sum())


def measure(pair: dict[str, str], preset: str | None) -> tuple[np.ndarray, float, Columns]:
    """Each landmark's error, the tolerance, and each predictor at the landmarks. The report sees no landmark."""
    result = gaussiandir.register(pair["fixed"], pair["moving"], preset=preset)
    swapped = gaussiandir.register(pair["moving"], pair["fixed"], preset=preset)
    with tempfile.TemporaryDirectory() as scratch:
        page, saved = Path(scratch, "report.html"), Path(scratch, "distrust.nrrd")
        tolerance = gaussiandir.quality_report(result, page, swapped=swapped, distrust_map=saved)["tolerance"]
        distrust = sitk.ReadImage(saved)
    start, true = (np.loadtxt(pair[key], delimiter=",", skiprows=1) for key in ("fixed_points", "moving_points"))
    moved, fixed = result.fixed_to_moving(start), sitk.ReadImage(pair["fixed"], sitk.sitkFloat32)
    difference = sitk.Abs(fixed - sitk.Cast(result.warped, sitk.sitkFloat32))
    residual = sitk.SmoothingRecursiveGaussian(difference, _RESIDUAL_BLUR * min(fixed.GetSpacing()))
    predictors = {
        MAP: values_at(distrust, start),
        "inverse consistency alone": np.linalg.norm(swapped.fixed_to_moving(moved) - start, axis=1),
        "length of the motion": np.linalg.norm(moved - start, axis=1),
        "intensity difference left": values_at(residual, start),
    }
    return np.linalg.norm(moved - true, axis=1), tolerance, predictors


def phantom_pair(folder: Path) -> dict[str, str]:
    """The demo's chest, with its true motion at points all over the body, also where it has no detail."""
    phantom, pair = breathing_phantom(), {"name": "phantom"}
    body = np.argwhere(ndimage.binary_fill_holes(phantom.fixed.array > -500, [[[0, 1, 0], [1, 1, 1], [0, 1, 0]]]))
    start = phantom.fixed.grid.index_to_world(np.random.default_rng(0).choice(body, _PHANTOM_POINTS, replace=False))
    true = phantom.fixed_to_moving(start)
    for role, points in (("fixed", start), ("moving", true)):
        pair |= {role: str(folder / f"{role}.nrrd"), f"{role}_points": str(folder / f"{role}.csv")}
        write_image(getattr(phantom, role), pair[role])
        np.savetxt(pair[f"{role}_points"], points[phantom.moving.grid.contains(true)], delimiter=",", header="x,y,z")
    return pair


def print_table(errors: list[np.ndarray], tolerances: list[float], predictors: list[Columns]) -> None:
    beyond = [each > tolerance for each, tolerance in zip(errors, tolerances, strict=True)]
    pooled, is_beyond = np.concatenate(errors), np.concatenate(beyond)
    print(f"{len(pooled)} landmarks, mean error {pooled.mean():.2f} mm, {is_beyond.sum()} beyond tolerance.\n")
    print("| Predictor | Rank correlation | Within pairs | AUC | Within pairs | Found in the top tenth |")
    print("|---" * 6 + "|")
    for name in predictors[0]:
        values = [each[name] for each in predictors]
        ranks = [stats.spearmanr(*both).statistic for both in zip(values, errors, strict=True)]
        areas = [area_under_curve(*both) for both in zip(values, beyond, strict=True)]
        marked = np.concatenate([each > np.quantile(each, 1 - _MARKED) for each in values])
        cells = [
            f"{stats.spearmanr(np.concatenate(values), pooled).statistic:.2f}",
            f"{min(ranks):.2f} to {max(ranks):.2f}",
            f"{area_under_curve(np.concatenate(values), is_beyond):.2f}",
            f"{np.nanmin(areas):.2f} to {np.nanmax(areas):.2f}",
            f"{marked[is_beyond].mean():.0%}",
        ]
        print("|", " | ".join([name, *cells]), "|")
    mapped = np.concatenate([each[MAP] for each in predictors])
    shares = np.concatenate([each[MAP] / limit for each, limit in zip(predictors, tolerances, strict=True)])
    print(f"\nThe map's mean at the landmarks is {mapped.mean():.2f} mm.\n")
    print("| Map, as a share of the tolerance | Landmarks | Mean error, mm | Beyond tolerance |\n" + "|---" * 4 + "|")
    for low, high in ((0, 0.25), (0.25, 0.5), (0.5, 1), (1, np.inf)):
        if (chosen := (low <= shares) & (shares < high)).any():
            print(f"| {low} to {high} | {chosen.sum()} | {pooled[chosen].mean():.2f} | {is_beyond[chosen].sum()} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, nargs="?", help="a pairs.csv with landmarks; by default the phantom")
    parser.add_argument("--preset")
    options = parser.parse_args()
    measured = []
    with tempfile.TemporaryDirectory() as scratch:
        for pair in read_pairs(options.pairs) if options.pairs else [phantom_pair(Path(scratch))]:
            measured.append(measure(pair, options.preset))
            print(f"{pair['name']}: {measured[-1][0].mean():.2f} mm", file=sys.stderr)
    print_table(*map(list, zip(*measured, strict=True)))


if __name__ == "__main__":
    main()
