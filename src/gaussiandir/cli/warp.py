"""Carry an image, a label map or points from one image's space to the other's."""

import argparse
from pathlib import Path

from gaussiandir.cli import console, flags
from gaussiandir.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_result(parser)
    parser.add_argument("input", type=Path, metavar="INPUT", help="an image, a label map or a point file")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="its suffix sets the format")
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
    flags.add_voxel_indices(parser)
    flags.add_overwrite(parser)


def execute(options: argparse.Namespace) -> int:
    from gaussiandir.io import images, points
    from gaussiandir.io.atomic import check_writable_file, whole_file
    from gaussiandir.workflows.result import files_behind, geometry_of, load
    from gaussiandir.workflows.warp import carried_points, outside_warning, warped_volume

    is_points = points.is_point_file(options.input)
    for flag in ("labels", "reference", "fill") if is_points else ("voxel_indices",):
        if getattr(options, flag) is not None and getattr(options, flag) is not False:
            raise InputError(
                f"--{flag.replace('_', '-')} does not apply to {'points' if is_points else 'images'}. Leave it out."
            )
    (points.check_point_suffix if is_points else images.check_image_suffix)(options.out)
    result = load(options.result)
    inputs = [options.input, options.reference or options.input, *files_behind(result, options.result)]
    check_writable_file(options.out, overwrite=options.overwrite, inputs=inputs)
    source, notes = "moving" if options.to == "fixed" else "fixed", result.warnings
    with whole_file(options.out, overwrite=options.overwrite) as out:
        if is_points:
            transform, grid = geometry_of(result).starting_from(source)
            given = points.read_points(options.input, grid=grid, voxel_indices=options.voxel_indices)
            points.write_points(points.PointList(carried_points(given.coordinates, transform, grid), given.names), out)
            notes += outside_warning(given.coordinates, grid, source)
        else:
            transform, grid = geometry_of(result).starting_from(options.to)
            volume = images.read_image(options.input, "image to warp", vectors=not options.labels)
            onto = images.read_grid(options.reference, "reference image") if options.reference else grid
            images.write_image(warped_volume(volume, onto, transform, labels=options.labels, fill=options.fill), out)
    print(f"Wrote {options.out}, carried from the {source} space to the {options.to} space.")
    console.show_warnings(result.status, notes)
    return 0
