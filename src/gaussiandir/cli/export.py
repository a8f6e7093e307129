"""Write a result's displacement field, its inverse or its Jacobian map as images."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from gaussiandir.cli import console, flags
from gaussiandir.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_result(parser, or_reg=True)
    parser.add_argument(
        "--field", type=Path, metavar="FILE", help="LPS vectors from each fixed voxel to its moving point"
    )
    parser.add_argument(
        "--inverse-field", type=Path, metavar="FILE", help="LPS vectors from each moving voxel to its fixed point"
    )
    parser.add_argument(
        "--jacobian", type=Path, metavar="FILE", help="each fixed voxel's volume in the moving image over its own"
    )
    flags.add_scans(parser, "scan of a REG file, to check its direction and give it a grid")
    flags.add_use_failed(parser)
    flags.add_overwrite(parser)


def execute(options: argparse.Namespace) -> int:
    import numpy as np

    from gaussiandir.io.atomic import check_writable_file, whole_file
    from gaussiandir.io.images.image_files import check_image_output, is_nifti_name, write_image
    from gaussiandir.io.images.itk import volume_of
    from gaussiandir.results.result import check_scans_apply, files_behind, load, mapping_of

    check_scans_apply(options.result, options.fixed, options.moving)
    result = load(options.result, fixed=options.fixed, moving=options.moving)
    offered = [
        (options.field, result.displacement_field),
        (options.inverse_field, lambda: result.displacement_field(on="moving")),
        (options.jacobian, result.jacobian),
    ]
    wanted = [(path, make) for path, make in offered if path]
    if not wanted or len({path.resolve() for path, _ in wanted}) < len(wanted):
        raise InputError("Give one or more of --field, --inverse-field and --jacobian, each with a file of its own.")
    for path, _ in wanted:
        check_image_output(path, mapping_of(result, "moving" if path == options.inverse_field else "fixed")[1])
        check_writable_file(path, overwrite=options.overwrite, inputs=files_behind(result, options.result))
    with ExitStack() as files:
        for path, make in wanted:
            volume = volume_of(make())
            if is_nifti_name(path) and np.isnan(volume.array).any():
                raise InputError(
                    f"Cannot write {path}: the motion is undefined in places, and ITK would read that as 0 from NIfTI. "
                    "End the name in .nrrd or .mha."
                )
            write_image(volume, files.enter_context(whole_file(path, overwrite=options.overwrite)))
    print("Wrote " + ", ".join(str(path) for path, _ in wanted) + ".")
    console.show_warnings(result.status, result.warnings)
    return 0
