"""Register two images."""

import argparse
import os
from pathlib import Path

from gaussiandir.cli import console, flags
from gaussiandir.errors import InputError
from gaussiandir.io.settings_file import configured
from gaussiandir.results import summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fixed", type=Path, metavar="FIXED", help="NIfTI, NRRD, MetaImage or a DICOM series folder")
    parser.add_argument("moving", type=Path, metavar="MOVING", help="the image that is warped onto FIXED")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the result")
    for role in ("fixed", "moving"):
        parser.add_argument(
            f"--{role}-series", metavar="S", help=f"which DICOM series in {role.upper()}: number, UID or description"
        )
    parser.add_argument("--dicom", action="store_true", help="also write DIR/dicom: a REG file and the warped series")
    parser.add_argument(
        "--use-failed", action="store_true", dest="export_failed", help="write DIR/dicom even if the registration fails"
    )
    flags.add_preset(parser)
    parser.add_argument("--fixed-mask", type=Path, metavar="M", help="compare only where this is above 0")
    parser.add_argument("--moving-mask", type=Path, metavar="M", help="the same, in the moving image")
    parser.add_argument(
        "--initial-transform",
        type=Path,
        action="append",
        metavar="FILE",
        help="an ITK transform or a displacement field to start from; a fixed point passes through several in turn",
    )
    parser.add_argument("--fixed-guidance", type=Path, metavar="A", help="points that the transform has to carry...")
    parser.add_argument("--moving-guidance", type=Path, metavar="B", help="...to these points in the moving image")
    parser.add_argument("--refine", type=Path, metavar="DIR", help="a result to correct around the guidance points")
    flags.add_fast(parser)
    parser.add_argument("--settings", type=Path, metavar="FILE", help="TOML, JSON or an earlier report.json")
    flags.add_identifiers(parser)
    flags.add_overwrite(parser)
    flags.add_settings(parser)


def _with_series(image: Path, series: str | None, role: str) -> str:
    if series is not None and not os.path.isdir(image):  # noqa: PTH112, as Path's raises where there is no permission.
        raise InputError(f"--{role}-series chooses within a DICOM folder, but {image} is not a folder. Check the path.")
    return str(image) if series is None else f"{image}#{series}"


def execute(options: argparse.Namespace) -> int:
    changes = flags.given_settings(options)
    configured(options.preset, options.settings, changes)  # a mistake here need not wait for the imports below

    from gaussiandir.io.atomic import check_writable_folder
    from gaussiandir.registration.register import register
    from gaussiandir.results.dicom.export import WITH_DICOM, exportable_series, save_with_dicom
    from gaussiandir.results.dicom.series import registered_series
    from gaussiandir.results.result import RESULT_FILES, TRANSFORM

    inputs = [path for path in (options.fixed, options.moving, options.fixed_mask, options.moving_mask) if path]
    inputs += [path for path in (*(options.initial_transform or ()), options.settings) if path]
    if options.refine:
        inputs.append(options.refine / TRANSFORM if options.refine.is_dir() else options.refine)
    owned = WITH_DICOM if options.dicom else RESULT_FILES
    check_writable_folder(options.out, overwrite=options.overwrite, owned=owned, inputs=inputs)
    fixed = _with_series(options.fixed, options.fixed_series, "fixed")
    moving = _with_series(options.moving, options.moving_series, "moving")
    scans = (exportable_series(fixed, "fixed"), exportable_series(moving, "moving")) if options.dicom else None
    with console.progress_bar(options.quiet) as progress:
        result = register(
            fixed,
            moving,
            preset=options.preset,
            settings=options.settings,
            fixed_mask=options.fixed_mask,
            moving_mask=options.moving_mask,
            initial_transform=options.initial_transform,
            fixed_guidance=options.fixed_guidance,
            moving_guidance=options.moving_guidance,
            refine=options.refine,
            progress=progress,
            **changes,
        )
        saving = {"overwrite": options.overwrite, "identifiers": options.identifiers}
        is_held_back = options.dicom and result.status == "failed" and not options.export_failed
        if scans and not is_held_back:
            save_with_dicom(result, *scans, options.out, **saving)
        else:
            result.save(options.out, **saving)
    # A number is the place in our list, which a user may mistake for the scanner's series number.
    for role, source in (("Fixed", fixed), ("Moving", moving)):
        if "#" in source and (series := registered_series(result.report, role.lower(), None)):
            console.show_rows([(f"{role} series", f"{series.modality} {series.description!r}, {series.date}")])
    console.show_rows([*summary.report_rows(result.report), ("Saved in", str(options.out))])
    notes = [
        "No DICOM was written. To have it all the same, run `gaussiandir dicom export --use-failed`."
    ] * is_held_back
    return console.show_warnings(result.status, result.warnings + notes)
