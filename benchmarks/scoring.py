"""Scores for any ITK transform, through SimpleITK alone, so that every program is measured alike."""

from collections.abc import Mapping

import numpy as np
import SimpleITK as sitk


def _landmarks(pair: Mapping[str, str], transform: sitk.Transform) -> dict[str, float]:
    start, true = (np.loadtxt(pair[key], delimiter=",", skiprows=1) for key in ("fixed_points", "moving_points"))
    motion = _moved(transform, start) - start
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


def _probes(pair: Mapping[str, str]) -> np.ndarray:
    return np.loadtxt(pair["fixed_probes"], delimiter=",", skiprows=1)


def _moved(transform: sitk.Transform, points: np.ndarray) -> np.ndarray:
    return np.array([transform.TransformPoint(point) for point in points.tolist()])


def _volume_change(pair: Mapping[str, str], transform: sitk.Transform) -> float:
    probes = _probes(pair)
    slopes = [(_moved(transform, probes + step) - _moved(transform, probes - step)) / 2 for step in np.eye(3)]
    return float(100 * np.abs(np.linalg.det(np.stack(slopes, axis=-1)) - 1).mean())


def drift(pair: Mapping[str, str], transform: sitk.Transform, of_twin: sitk.Transform) -> float:
    """How far the answers to a pair and to its twin lie apart, once the known warp between them is undone."""
    undone = _moved(sitk.ReadTransform(pair["moving_to_twin"]), _moved(transform, _probes(pair)))
    return float(np.linalg.norm(undone - _moved(of_twin, _probes(pair)), axis=1).mean())


def overlap_and_landmarks(pair: Mapping[str, str], transform: sitk.Transform) -> dict[str, float]:
    found = _landmarks(pair, transform) if pair.get("fixed_points") else {}
    return found | ({"Dice": _dice(pair, transform)} if pair.get("fixed_labels") else {})


def scores(pair: Mapping[str, str], transform: sitk.Transform, *, ct: bool) -> dict[str, float]:
    found = overlap_and_landmarks(pair, transform)
    if pair.get("fixed_probes"):
        found["volume change, %"] = _volume_change(pair, transform)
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
