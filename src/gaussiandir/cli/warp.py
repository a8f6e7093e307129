"""Carry an image, a label map or points from one image's space to the other's."""

import argparse
from pathlib import Path

from gaussiandir.cli import console, flags
from gaussiandir.errors import InputError
from gaussiandir.progress import Progress

_TAKEN_FOR = {
    "image": "an image, and interpolated linearly",
    "labels": "a label map, and not blended",
    "vectors": "vectors, and turned with the tissue",
}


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
    told = parser.add_mutually_exclusive_group()
    told.add_argument(
        "--content", choices=tuple(_TAKEN_FOR), help="what INPUT holds (default: as its header and its values say)"
    )
    told.add_argument("--labels", action="store_true", help="short for --content labels: do not blend its values")
    parser.add_argument("--reference", type=Path, metavar="IMAGE", help="write on this image's grid")
    parser.add_argument(
        "--fill",
        type=float,
        metavar="X",
        help="value from outside INPUT (default its lowest; 0 for labels and vectors)",
    )
    parser.add_argument(
        "--voxel-size", metavar="X,Y,Z", help="of a TIFF or OME-Zarr INPUT, in micrometres unless a unit follows"
    )
    flags.add_scans(parser, "scan of a REG file, to check its direction and give it a grid")
    flags.add_voxel_indices(parser)
    flags.add_use_failed(parser)
    flags.add_overwrite(parser)


def execute(options: argparse.Namespace) -> int:
    from gaussiandir.io.points import point_files
    from gaussiandir.results import warp_files

    is_points = point_files.is_point_file(options.input)
    for flag in ("labels", "content", "reference", "fill", "voxel_size") if is_points else ("voxel_indices",):
        if getattr(options, flag) is not None and getattr(options, flag) is not False:
            raise InputError(
                f"--{flag.replace('_', '-')} does not apply to {'points' if is_points else 'images'}. Leave it out."
            )
    request = warp_files.Request(
        options.result, options.input, options.out, options.to, options.overwrite, options.fixed, options.moving
    )
    wrote = f"Wrote {options.out}, carried from the {request.source_space} space to the {options.to} space."
    if is_points:
        result, notes = warp_files.warp_point_file(request, voxel_indices=options.voxel_indices)
        print(wrote)
    else:
        told = "labels" if options.labels else options.content
        with console.progress_bar(quiet=not warp_files.is_ome_zarr_name(options.out)) as bar:
            chosen = {name: getattr(options, name) for name in ("reference", "fill", "voxel_size")}
            warped = warp_files.warp_image_file(request, content=told, progress=Progress(bar), **chosen)
        result, notes, content = warped.result, warped.warnings, warped.content
        print(wrote)
        if not told:
            because = f", because {content.reason}" if content.reason else ""
            print(f"It was taken for {_TAKEN_FOR[str(content.kind)]}{because}. --content overrules that.")
        if warped.is_upright:
            print("NIfTI holds no sheared grid, so it is on an orthogonal one in the same place. NRRD keeps the shear.")
    console.show_warnings(result.status, result.warnings + notes)
    return 0
