"""Score a result: landmark error, Dice, surface distances and folding."""

import argparse
import json
from pathlib import Path

from gaussiandir.cli import console, flags
from gaussiandir.errors import InputError
from gaussiandir.results import summary

_TRUTH = ("fixed_points", "moving_points", "fixed_labels", "moving_labels")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_result(parser, or_reg=True)
    for role in ("fixed", "moving"):
        parser.add_argument(
            f"--{role}-points", type=Path, metavar="FILE", help=f"landmarks in the {role} image, paired by row"
        )
        parser.add_argument(f"--{role}-labels", type=Path, metavar="FILE", help=f"a label map of the {role} image")
    flags.add_voxel_indices(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with each point's error")
    parser.add_argument("--picture", type=Path, metavar="PNG", help="draw the images before and after")
    flags.add_scans(parser, "scan of a REG file, or the image for the picture if it has moved")
    flags.add_overwrite(parser)


def execute(options: argparse.Namespace) -> int:
    from gaussiandir.io.atomic import check_writable_file, whole_file
    from gaussiandir.results.evaluate import draw_result, evaluate
    from gaussiandir.results.result import files_behind, is_retina, load

    if options.picture:
        if options.picture.suffix.lower() != ".png":
            raise InputError(f"The picture {options.picture} would be a PNG file. End its name in .png.")
        check_writable_file(options.picture, overwrite=options.overwrite)
    result = load(options.result, fixed=options.fixed, moving=options.moving)
    if options.picture and is_retina(result.report):  # Its inputs and members may be PNG files too.
        given = [path for name in (*_TRUTH, "fixed", "moving") if (path := getattr(options, name))]
        inputs = [*given, *files_behind(result, options.result)]
        check_writable_file(options.picture, overwrite=options.overwrite, inputs=inputs)
    scores = evaluate(result, voxel_indices=options.voxel_indices, **{name: getattr(options, name) for name in _TRUTH})
    if options.picture:
        with whole_file(options.picture, overwrite=options.overwrite) as picture:
            draw_result(result, scores, picture, options.fixed, options.moving)
    if options.json:
        print(json.dumps(scores, indent=2))
    else:
        console.show_rows([*summary.score_rows(scores), summary.jacobian_row(scores["jacobian"])])
    console.show_warnings(result.status, scores["warnings"])
    return 0
