"""Carry an image, a label map or points from one image's space to the other's."""

import argparse
from pathlib import Path

from gaussiandir.cli import console, flags
from gaussiandir.errors import InputError
from gaussiandir.progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_result(parser, or_reg=True)
    parser.add_argument("input", type=Path, metavar="INPUT", help="an image, a label map or a point file")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="its suffix sets the format; .ome.zarr for any size"
    )
    parser.add_argument(
        "--to",
        choices=("fixed", "moving"),
        default="fixed",
        help="where INPUT goes, be it an image or points; it comes from the other space (default fixed)",
    )
    parser.add_argument("--labels", action="store_true", help="INPUT is a label map: do not blend its values")
    parser.add_argument("--reference", type=Path, metavar="IMAGE", help="write on this image's grid")
    parser.add_argument(
        "--fill", type=float, metavar="X", help="value from outside INPUT (default its lowest; 0 for labels)"
    )
    parser.add_argument(
        "--voxel-size", metavar="X,Y,Z", help="of a TIFF or OME-Zarr INPUT, in micrometres unless a unit follows"
    )
    flags.add_scans(parser, "scan of a REG file, to check its direction and give it a grid")
    flags.add_voxel_indices(parser)
    flags.add_use_failed(parser)
    flags.add_overwrite(parser)


def execute(options: argparse.Namespace) -> int:
    from gaussiandir.io import points
    from gaussiandir.workflows import warp_files

    is_points = points.is_point_file(options.input)
    for flag in ("labels", "reference", "fill", "voxel_size") if is_points else ("voxel_indices",):
        if getattr(options, flag) is not None and getattr(options, flag) is not False:
            raise InputError(
                f"--{flag.replace('_', '-')} does not apply to {'points' if is_points else 'images'}. Leave it out."
            )
    request = warp_files.Request(
        options.result, options.input, options.out, options.to, options.overwrite, options.fixed, options.moving
    )
    if is_points:
        result, notes = warp_files.warp_point_file(request, voxel_indices=options.voxel_indices)
    else:
        with console.progress_bar(quiet=not warp_files.is_ome_zarr_name(options.out)) as bar:
            chosen = {name: getattr(options, name) for name in ("labels", "reference", "fill", "voxel_size")}
            result, notes = warp_files.warp_image_file(request, progress=Progress(bar), **chosen)
    print(f"Wrote {options.out}, carried from the {request.source_space} space to the {options.to} space.")
    console.show_warnings(result.status, result.warnings + notes)
    return 0
