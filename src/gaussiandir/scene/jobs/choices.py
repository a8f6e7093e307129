"""What the user has chosen for the jobs. Nothing here has been checked, and text is as typed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gaussiandir.scene.choices import Choices
from gaussiandir.scene.scene_result import Node


@dataclass(frozen=True, kw_only=True)
class JobChoices(Choices):
    """`series` holds each listed folder's usable series, as sources and their descriptions."""

    KEY = "Jobs"
    NODES = "fixed_points", "moving_points", "fixed_labels", "moving_labels", "sequence", "contours", "points"

    fixed_folder: str = ""
    moving_folder: str = ""
    series: Mapping[str, Any] = field(default_factory=dict)
    fixed_series: str = ""
    moving_series: str = ""
    preset: str = ""
    transform: str = "deformable"
    subjects: str = "auto"
    reg: str = ""

    fixed_points: Node = None
    moving_points: Node = None
    fixed_labels: Node = None
    moving_labels: Node = None
    fixed_rtstruct: str = ""
    moving_rtstruct: str = ""
    swapped: str = ""
    repeats: bool = True
    identifiers: bool = False
    page: str = ""
    overwrite_page: bool = False

    out: str = ""
    overwrite: bool = False
    to: str = ""
    structures: str = ""
    structures_on: str = ""
    dose: str = ""
    dose_weight: str = "1"
    added: str = ""
    added_weight: str = "1"

    sequence: Node = None
    phases: str = ""
    reference: str = ""
    sequence_preset: str = ""
    contours: Node = None
    contours_file: str = ""
    points: Node = None
    closed: bool = True
    sequence_out: str = ""
    overwrite_sequence: bool = False

    manifest: str = ""
    cohort_out: str = ""
    cohort_preset: str = ""
    cohort_transform: str = "deformable"
    cohort_subjects: str = "auto"
