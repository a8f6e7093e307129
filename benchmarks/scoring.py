"""Scores for any ITK transform, through SimpleITK alone, so that every program is measured alike."""

from collections.abc import Mapping

import numpy as np
import SimpleITK as sitk


def _landmarks(pair: Mapping[str, str], transform: sitk.Transform) -> dict[str, float]:
    start, true = (np.loadtxt(pair[key], delimiter=",", skiprows=1) for key in ("fixed_points", "moving_points"))
    motion = np.array([transform.TransformPoint(point) for point in start.tolist()]) - start
    candidates = {"error, mm": motion}
    if pair.get("native_spacing"):
        voxel = np.array(pair["native_spacing"].split(), float)
        candidates["rounded as published"] = np.rint(motion / voxel) * voxel
    return {name: np.linalg.norm(start + moved - true, axis=1).mean() for name, moved in candidates.items()}


def _dice(pair: Mapping[str, str], transform: sitk.Transform) -> float:
    fixed, moving = (sitk.ReadImage(pair[key], sitk.sitkUInt32) for key in ("fixed_labels", "moving_labels"))
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(fixed, sitk.Resample(moving, fixed, transform, sitk.sitkNearestNeighbor))
    shared = np.intersect1d(sitk.GetArrayViewFromImage(fixed), sitk.GetArrayViewFromImage(moving))
    return float(np.mean([overlap.GetDiceCoefficient(int(label)) for label in shared if label]))


def scores(pair: Mapping[str, str], transform: sitk.Transform, *, ct: bool) -> dict[str, float]:
    found = _landmarks(pair, transform) if pair.get("fixed_points") else {}
    if pair.get("fixed_labels"):
        found["Dice"] = _dice(pair, transform)
    fixed = sitk.ReadImage(pair["fixed"], sitk.sitkFloat32)
    sampler = sitk.TransformToDisplacementFieldFilter()
    sampler.SetReferenceImage(fixed)
    field = sitk.GetArrayFromImage(sampler.Execute(transform)).astype(np.float32)
    to_voxels = np.linalg.inv(np.reshape(fixed.GetDirection(), (3, 3)) * fixed.GetSpacing()).astype(np.float32)
    slopes = np.stack(np.gradient(field @ to_voxels.T, axis=(2, 1, 0)), axis=-1)
    found["folded, %"] = 100 - 100 * np.mean(np.linalg.det(slopes + np.eye(3, dtype=np.float32)) > 0)
    if ct:
        moving = sitk.Resample(sitk.ReadImage(pair["moving"], sitk.sitkFloat32), fixed)
        bone = np.minimum(sitk.GetArrayFromImage(fixed), sitk.GetArrayFromImage(moving)) >= 200
        if bone.any():
            found["bone motion, mm"] = np.linalg.norm(field[bone], axis=1).mean()
    return found
