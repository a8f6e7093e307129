"""Many registrations in one command: the phases of a `sequence`, and the pairs of a `cohort`."""

from collections.abc import Mapping
from typing import Any

from gaussiandir.cohort.method import METHODS
from gaussiandir.commands import kinds, shared
from gaussiandir.commands.declaration import (
    USE_FAILED,
    Command,
    Note,
    Option,
    Summary,
    Verdict,
    library,
    setting_options,
)
from gaussiandir.commands.retina import RETINA_REGISTER
from gaussiandir.dense.settings import DenseSettings
from gaussiandir.settings import Settings, definitions


def _phases_registered(summary: dict[str, Any], given: Mapping[str, Any]) -> Summary:
    outcome = (
        "{status}: local correlation {similarity[before]:.2f} before, {similarity[after]:.2f} after; "
        "largest motion {largest_motion:.3g} mm"
    )
    for row in summary["phases"]:
        yield f"Phase {row['name']}", "the reference" if row["result"] is None else outcome.format_map(row)
    for row in summary["contours"]:
        drawn = row["volume_ml"][summary["reference"]]
        yield f"Contour {row['name']}", f"{drawn:.4g} ml in the reference, {row['union_ml']:.4g} ml in the union"
    breath = "the lungs gain {tidal_ml:.0f} ml from phase {exhale} to {inhale}; median change {median:+.1%}"
    unmapped = "not mapped: that needs a chest CT or `lungs`, and a phase that did not fail"
    yield "Ventilation", breath.format_map(summary["ventilation"]) if summary["ventilation"] else unmapped
    yield "Status", summary["status"]
    yield "Saved in", str(given["out"])
    yield Verdict(summary["status"], summary["warnings"], is_own=True)


SEQUENCE = Command(
    "sequence",
    "Register every phase of a 4DCT or a cine MRI to one of them.",
    library("register_sequence"),
    _phases_registered,
    inputs=(
        Option(
            "phases",
            kinds.TEXT,
            "Phases",
            "A 4D file, a Slicer .seq.nrrd, a folder that holds all phases, or each phase's file or folder.",
            "PHASES",
            positional=True,
            count="+",
        ),
        Option(
            "reference",
            kinds.TEXT,
            "Reference phase",
            "The phase that the others are registered to, and that contours and points lie on (default: the first).",
            "PHASE",
        ),
        Option(
            "contours",
            kinds.LABELS,
            "Contours",
            "A label map, segmentation or RTSTRUCT to carry to every phase.",
            "FILE",
        ),
        Option("points", kinds.POINTS, "Points", "Points to follow through the phases."),
        Option("mask", kinds.LABELS, "", "Compare only where this is above 0 in the reference."),
        Option("lungs", kinds.LABELS, "", "Where to map ventilation (default: the lungs that are found in CT)."),
        Option(
            "closed",
            kinds.SWITCH,
            "The first phase follows the last",
            "The first phase follows the last, as in a breath or a heartbeat.",
            default=True,
            own_flag="--open",
            flag_help="The phases are no cycle, so the first does not follow the last.",
        ),
        Option("slices_are_phases", kinds.SWITCH, "", "A 3D image's third axis is time."),
        shared.VOXEL_SIZE.but(label=""),
        shared.PRESET,
        shared.SETTINGS_FILE,
        shared.FAST,
    ),
    outputs=(
        shared.OUT,
        USE_FAILED.but(help="Carry contours and points to failed phases too."),
        shared.IDENTIFIERS,
        shared.OVERWRITE,
    ),
    settings=Settings,
    only_settings=tuple(name for name in definitions() if name not in ("prealign", "transform", "discrete_search")),
)


def _pairs_registered(summary: dict[str, Any], given: Mapping[str, Any]) -> Summary:
    from gaussiandir.cohort.page import totals

    def counted(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count) or "nothing"

    yield "Pairs", counted(summary["counts"])
    machine = " (workers: {workers}, threads each: {threads})".format_map(summary) if summary["workers"] else ""
    yield "This run", counted(summary["this_run"]) + machine
    for total in totals(summary["pairs"]):
        unit = f" {total['unit']}".rstrip()
        line = "mean {mean:.3f}{0}, from {before:.3f} before; worst {worst:.3f} ({1}: {pairs}{2})"
        failed = f", of which {total['failed']} failed" if total["failed"] else ""
        yield total["name"], line.format(unit, total["kind"] or "pairs", failed, **total)
    if summary["unused_columns"]:
        yield "Columns unused", ", ".join(summary["unused_columns"])
    yield "Worst first", str(given["out"] / "index.html")
    for row in summary["pairs"]:
        if row["message"]:
            label = {"error": "error", "failed": "FAILED"}.get(row["status"], "WARNING")
            yield Note(f"{label}: line {row['line']}, {row['name'][:60]!r}: {row['message']}")
    yield Verdict("incomplete" if summary["counts"]["error"] or summary["counts"]["failed"] else "ok", [], is_own=True)


COHORT = Command(
    "cohort",
    "Register and score every pair of a manifest. The same command resumes, and redoes only what has changed.",
    library("run_cohort"),
    _pairs_registered,
    inputs=(
        Option(
            "manifest",
            kinds.file_of(".csv,.tsv,.txt"),
            "Manifest",
            "A table with the columns name, fixed and moving.",
            "PAIRS",
            positional=True,
        ),
        Option("method", kinds.TEXT, "", f"One of {', '.join(METHODS)}. The first takes scans and photographs.", "M"),
        shared.PRESET,
        shared.SETTINGS_FILE,
        shared.FAST,
        RETINA_REGISTER["model"].but(label="", help="The method's network, as for dense register or retina register."),
        RETINA_REGISTER["matcher"].but(label=""),
        *shared.VOXEL_SIZES,
        shared.VOXEL_INDICES,
        Option("workers", kinds.TEXT, "", "Most pairs at once (default: what fits); 0 works in this process.", "N"),
        Option("memory", kinds.TEXT, "", "What the workers are fitted into (default: what is free).", "SIZE"),
        *(option.but(label="") for option in shared.CLUSTER),
        # Which settings apply depends on the method, so the cohort checks them itself.
        *setting_options(Settings),
        *setting_options(
            DenseSettings,
            ("tiling", "tile", "storage"),
            "settings of the dense method, whose --prealign may be gaussian",
        ),
    ),
    outputs=(
        shared.OUT.but(label="Output folder", help="Gets a folder for each pair, summary.csv and index.html."),
        shared.IDENTIFIERS,
    ),
)
