"""What was registered and how, as named lines. Only chosen entries of a report are shown, and never a path."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.io.report import described_grid
from gaussiandir.io.result_members import REG_METHOD, TRANSFORM
from gaussiandir.quality.summary import Row, choice_rows, intensity_rows, linear_rows, match_rows
from gaussiandir.workflows.result import is_retina

_METHODS = {
    "gaussian": "Gaussian control points",
    "dense": "Dense deformation network",
    REG_METHOD: "Read from a DICOM registration object",
}


def image_rows(report: Mapping[str, Any], role: str, has_mask: bool) -> dict[str, str]:
    grid = described_grid(report[role])
    size = " × ".join(map(str, grid.shape[::-1][: grid.dimension]))
    if is_retina(report):
        return {"Pixels": size}
    rows = {
        "Voxels": size,
        "Voxel size": " × ".join(f"{side:.3g}" for side in grid.spacing[::-1][: grid.dimension]) + " mm",
        "Centre (LPS)": ", ".join(f"{place:.4g}" for place in grid.centre[: grid.dimension].round(3) + 0) + " mm",
    }
    tilt = np.degrees(np.arccos(np.minimum(np.abs(grid.axes / grid.spacing).max(axis=0), 1))).max()
    rows["Axes"] = f"oblique by {tilt:.1f}°" if tilt > 0.05 else "the patient's"
    return rows | ({"Mask": "yes" if has_mask else "none recorded"} if report.get("method") == "gaussian" else {})


def method_rows(report: Mapping[str, Any]) -> list[Row]:
    method = report.get("method", "not recorded")
    rows = [("Method", f"Fundus photographs, {method}" if is_retina(report) else _METHODS.get(method, method))]
    if registration := report.get("registration"):
        rows.append(("Written by", f"{registration['software'] or 'an unnamed system'} ({registration['kind']})"))
    if preset := report.get("preset"):
        rows.append(("Preset", preset))
    rows += choice_rows(report) + linear_rows(report)
    if model := report.get("model"):
        rows.append(("Model", f"{model['architecture']}, checksum {model['checksum']}"))
    history = {
        "started from an initial transform": report.get("initial_transform"),
        "a phase of a sequence, started from its neighbour": report.get("started_from"),
        "refines an earlier result": report.get("refined"),
        f"guided by {len(report['fixed'].get('guidance', []))} point pairs": report["fixed"].get("guidance"),
        "the computed inverse of a registration in the other direction": report.get("inverted"),
        "the reduced preview of a large result": report.get("preview"),
    }
    if happened := [text for text, is_so in history.items() if is_so]:
        rows.append(("Also", "; ".join(happened)))
    if similarity := report.get("similarity"):
        measure = f"{similarity['measure'].replace('_', ' ')} in the {similarity['part']}; it has no tolerance"
        rows.append(("Similarity", "{before:.2f} before, {after:.2f} after".format_map(similarity) + f" ({measure})"))
    rows += intensity_rows(report["intensity"]) if "intensity" in report else []
    rows += match_rows(report) if "matches" in report else []
    if versions := report.get("versions"):
        rows.append(("Software", ", ".join(f"{name} {version}" for name, version in versions.items())))
    return rows


def checksum_rows(report: Mapping[str, Any], folder: Path | None) -> list[Row]:
    """What ties a page without names to its result."""
    file = folder / TRANSFORM if folder else report.get("registration", {}).get("path")
    if not file or not Path(file).is_file():
        return []
    with Path(file).open("rb") as stored:
        digest = hashlib.file_digest(stored, "sha256").hexdigest()
    return [("Checksum", f"{digest[:16]}… (SHA-256 of {TRANSFORM if folder else 'the REG file'})")]


def settings_line(report: Mapping[str, Any]) -> str:
    def shown(value: object) -> object:
        return "auto" if value is None else f"{value:.4g}" if isinstance(value, float) else value

    return ", ".join(f"{name}\N{NO-BREAK SPACE}{shown(value)}" for name, value in report.get("settings", {}).items())
