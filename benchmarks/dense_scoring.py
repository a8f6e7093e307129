"""Correlation and folds of any ITK transform, through SimpleITK alone, a few slices at a time."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

SLICES = 16


def correlation_and_folds(fixed_file: Path, moving_file: Path, transform: sitk.Transform) -> dict[str, float]:
    fixed, moving = (sitk.ReadImage(file, sitk.sitkFloat32) for file in (fixed_file, moving_file))
    to_voxels = np.linalg.inv(np.reshape(fixed.GetDirection(), (3, 3)) * fixed.GetSpacing())
    moments, folded, depth = np.zeros((3, 3)), 0, fixed.GetDepth()
    for start in range(0, depth, SLICES):
        first = max(start - 1, 0)
        slab, own = fixed[:, :, first : min(start + SLICES + 1, depth)], np.s_[start - first : start - first + SLICES]
        pair = [sitk.GetArrayFromImage(image)[own].ravel() for image in (slab, sitk.Resample(moving, slab, transform))]
        terms = np.array([*pair, np.ones_like(pair[0])], float)
        moments += terms @ terms.T

        sampler = sitk.TransformToDisplacementFieldFilter()
        sampler.SetReferenceImage(slab)
        field = (sitk.GetArrayFromImage(sampler.Execute(transform)) @ to_voxels.T).astype(np.float32)
        x, y, z = (np.gradient(field, axis=2 - axis)[own] + np.eye(3, dtype=np.float32)[axis] for axis in range(3))
        folded += np.count_nonzero(~(np.einsum("...i,...i", x, np.cross(y, z)) > 0))
    scatter = moments[:2, :2] - np.outer(moments[2, :2], moments[2, :2]) / moments[2, 2]
    return {"correlation": float(scatter[0, 1] / np.sqrt(scatter[0, 0] * scatter[1, 1])), "folded voxels": int(folded)}


def print_table(rows: dict[str, dict[str, float]]) -> None:
    columns = list(dict.fromkeys(column for row in sorted(rows.values(), key=len, reverse=True) for column in row))
    print("| |", " | ".join(columns), "|\n|" + "---|" * (len(columns) + 1))
    for name, row in rows.items():
        cells = (
            "" if column not in row else f"{row[column]:{'d' if type(row[column]) is int else '.4g'}}"
            for column in columns
        )
        print("|", " | ".join([name, *cells]), "|")
    print(flush=True)
