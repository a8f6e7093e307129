"""The registration that a job is about, as the worker needs it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import slicer
import vtk

from gaussiandir.errors import InputError
from gaussiandir.io.result_members import REPORT, TRANSFORM
from gaussiandir.results.report import ROLES
from gaussiandir.scene.checksums import check_unchanged
from gaussiandir.scene.choices import PathLike
from gaussiandir.scene.displays.world import needed_volume, placement
from gaussiandir.scene.jobs.job import whole_path
from gaussiandir.scene.node_files import write_node, write_volume
from gaussiandir.scene.nodes import to_world
from gaussiandir.scene.scene_result import Node, SceneResult

SERIES = "GaussianDIR.Series"
_INSTANCES = "DICOM.instanceUIDs"  # Slicer's DICOM module sets it.


@dataclass(frozen=True)
class RegFile:
    """Any system's DICOM registration, and its two series as `FOLDER` or `FOLDER#SERIES`."""

    path: PathLike
    fixed: PathLike
    moving: PathLike


Registration = SceneResult | RegFile


def dicom_origin(volume: Node) -> dict[str, Any] | None:
    """Where a volume's DICOM files are, whether this extension loaded it or Slicer's DICOM module did."""
    if source := volume.GetAttribute(SERIES):
        return {"source": source}
    instances = (volume.GetAttribute(_INSTANCES) or "").split()
    database = getattr(slicer, "dicomDatabase", None)
    files = [database.fileForInstance(uid) for uid in instances] if database is not None else []
    if not files or not all(map(os.path.isfile, files)):
        return None
    return {"folder": os.path.commonpath([Path(file).absolute().parent for file in files]), "instances": instances}


def check_result(result: SceneResult, *, needs_dicom: bool) -> None:
    """Quick enough to ask whenever the panel changes. The worker compares the volumes with their files."""
    if result.is_reduced or result.UNIT != "mm":
        raise InputError("This is a large result, or one of photographs. Use the gaussiandir command on its folder.")
    if result.was_edited:
        raise InputError("The result's transform has been inverted or changed. Undo that, or register again.")
    if (parent := result.transform.GetParentTransformNode()) is not None:
        raise InputError(
            f"The result lies under “{parent.GetName()}”, which would be left out. Take it out from under that."
        )
    for role in ROLES:
        volume = needed_volume(getattr(result, role), role)
        if needs_dicom and not any(map(volume.GetAttribute, (SERIES, _INSTANCES))):
            raise InputError(
                f"“{volume.GetName()}” was not loaded from DICOM. Register the exported folders under DICOM scans."
            )
    if needs_dicom and result.report["moving"]["under_transform"]:
        raise InputError(
            "The moving volume was registered under a transform, which DICOM output would lack. Take it out from "
            "under that, and register again with it as the initial transform."
        )


def placed(node: Node, registration: Registration) -> vtk.vtkGeneralTransform:
    """From a node's own coordinates to those of the scan that it lies on."""
    if isinstance(registration, SceneResult):
        return placement(node, registration)
    if node.GetParentTransformNode() is not None:
        raise InputError(
            f"“{node.GetName()}” lies under a transform, and a REG file joins the scans as they were exported. "
            "Take it out from under that transform, or harden it."
        )
    return to_world(node)


def written_subject(registration: Registration, folder: Path, masks: dict[str, Path] | None = None) -> dict[str, Any]:
    if isinstance(registration, RegFile):
        return {"reg": whole_path(registration.path)} | {
            each: whole_path(getattr(registration, each)) for each in ROLES
        }
    check_unchanged(registration)
    result, report, copy = registration, registration.report, slicer.vtkMRMLTransformNode()
    copy.CopyContent(result.transform)
    copy.SetName(result.transform.GetName())
    write_node(copy, slicer.vtkMRMLTransformStorageNode(), folder / TRANSFORM)
    for name in (*ROLES, "warped"):
        if (volume := getattr(result, name)) is not None and volume.GetImageData() is not None:
            write_volume(volume, placement(volume, result), folder / f"{name}.nrrd")
    for role, path in (masks or {}).items():
        report[role]["mask"] = str(path)
    (folder / REPORT).write_text(json.dumps(report), encoding="utf-8")
    return {role: dicom_origin(getattr(result, role)) for role in ROLES}
