"""`warp` and `export`: files that are made from a result's transform."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from gaussiandir.commands import kinds, shared
from gaussiandir.commands.declaration import Command, Option, Verdict, both_roles
from gaussiandir.errors import InputError
from gaussiandir.progress import Progress, ProgressCallback

_TAKEN_FOR = {
    "image": "an image, and interpolated linearly",
    "labels": "a label map, and not blended",
    "vectors": "vectors, and turned with the tissue",
}
_SCANS = both_roles(
    "{}",
    kinds.FOLDER,
    "{} DICOM folder",
    "The {} scan: of a REG file, or for a DICOM SEG if it has moved.",
    metavar="IMAGE",
)
_LOCAL_CLUSTER = (
    Option("memory", kinds.TEXT, "", "The most memory to use in all (default 4GiB).", "SIZE"),
    Option("workers", kinds.TEXT, "", "Processes of the local cluster; 0 works in this process (default auto).", "N"),
)


def _warp(
    result: Path,
    input: Path,
    out: Path,
    progress: ProgressCallback | None,
    to: Any = "fixed",
    overwrite: bool = False,
    fixed: Path | None = None,
    moving: Path | None = None,
    **options: Any,
) -> list[str | Verdict]:
    from gaussiandir.io.points.point_files import is_point_file
    from gaussiandir.io.surfaces.surface_files import is_surface_file
    from gaussiandir.results import warp_files

    if is_surface_file(input):
        return _warp_surface(warp_files.Request(result, input, out, to, overwrite, fixed, moving), options)
    is_points = is_point_file(input)
    if unfit := [name for name in options if is_points != (name == "voxel_indices")]:
        names = "`labels` or `content`" if unfit[0] == "content" else f"`{unfit[0]}`"
        raise InputError(f"{names} does not apply to {'points' if is_points else 'images'}. Leave it out.")
    request = warp_files.Request(result, input, out, to, overwrite, fixed, moving)
    lines = [f"Wrote {out}, carried from the {request.source_space} space to the {to} space."]
    if is_points:
        used, notes = warp_files.warp_point_file(request, voxel_indices=options.get("voxel_indices", False))
    else:
        shown = Progress(progress if warp_files.is_ome_zarr_name(out) else None)
        used, warped = warp_files.warp_image_file(request, progress=shown, **options)
        notes, content = warped.warnings, warped.content
        if warped.resumed_tasks:
            lines.append(f"It was resumed: an earlier run had finished {warped.resumed_tasks:,} of its tasks.")
        if "content" not in options:
            because = f", because {content.reason}" if content.reason else ""
            lines.append(f"It was taken for {_TAKEN_FOR[str(content.kind)]}{because}. --content overrules that.")
        if content.frames:
            lines.append("Every volume along its fourth axis was carried.")
        if warped.is_upright:
            lines.append(
                "NIfTI holds no sheared grid, so it is on an orthogonal one in the same place. NRRD keeps the shear."
            )
    return [*lines, Verdict(used.status, used.warnings + notes)]


def _warp_surface(request: Any, options: dict[str, Any]) -> list[str | Verdict]:
    from gaussiandir.results.surfaces import warp_surface_file

    if options:
        raise InputError(f"`{next(iter(options))}` does not apply to a surface model. Leave it out.")
    used = request.loaded_result()
    mapping = used.mapping_from(request.source_space)
    frame, notes = warp_surface_file(mapping, request.input, request.out, overwrite=request.overwrite)
    wrote = f"Wrote {request.out}, carried from the {request.source_space} space to the {request.to} space."
    return [wrote, frame.described(), Verdict(used.status, used.warnings + notes)]


WARP = Command(
    "warp",
    "Carry an image, a label map, points or a surface model from one image's space to the other's.",
    shared.sized(_warp),
    lambda lines, _: iter(lines),
    inputs=(
        shared.RESULT,
        Option(
            "input",
            kinds.FILE,
            "File to carry",
            "An image with any channels or time points, a label map, a segmentation, points or a surface model.",
            "INPUT",
            positional=True,
        ),
        Option(
            "to",
            kinds.TEXT,
            "Carry to",
            "Where the file goes, be it an image or points; it comes from the other space (default fixed).",
            choices=("fixed", "moving"),
        ),
        Option(
            "content",
            kinds.TEXT,
            "Content",
            "What the file holds (default: as its header and values say).",
            choices=(*_TAKEN_FOR,),
        ),
        Option(
            "labels",
            kinds.SWITCH,
            "",
            "Short for --content labels: do not blend its values.",
            short_for=("content", "labels"),
        ),
        Option(
            "reference",
            kinds.IMAGE,
            "On the grid of",
            "Write on this image's grid (default: that of the scan it goes to).",
        ),
        Option(
            "fill",
            kinds.NUMBER,
            "Fill value",
            "The value from outside the image (default: its lowest; 0 for labels and vectors).",
        ),
        *shared.VOXEL_SIZES,
        shared.REFERENCE_VOXEL_SIZE,
        *_SCANS,
        shared.VOXEL_INDICES,
        Option("threads", kinds.TEXT, "", "Most CPU threads to use for an image.", "N"),
        *(option.but(group="a large image, written as .ome.zarr") for option in _LOCAL_CLUSTER),
        *(option.but(label="") for option in shared.CLUSTER),
    ),
    outputs=(
        shared.OUT.but(
            kind=kinds.FILE,
            label="Output file",
            help="Its suffix sets the format: .ome.zarr takes any size and resumes after a kill; .dcm is a DICOM SEG.",
        ),
        shared.OVERWRITE,
    ),
    refuses_failed=True,
)


def _export(
    result: Path, fixed: Path | None = None, moving: Path | None = None, overwrite: bool = False, **files: Path
) -> list[str | Verdict]:
    import numpy as np

    from gaussiandir.io.atomic import check_writable_file, whole_file
    from gaussiandir.io.images.image_files import check_image_output, is_nifti_name, write_image
    from gaussiandir.io.images.itk import volume_of
    from gaussiandir.results.loading import check_scans_apply, files_behind, load

    check_scans_apply(result, fixed, moving)
    loaded = load(result, fixed=fixed, moving=moving)
    makers: dict[str, Callable[[], Any]] = {
        "field": loaded.displacement_field,
        "inverse_field": partial(loaded.displacement_field, on="moving"),
        "jacobian": loaded.jacobian,
    }
    if not files or len({path.resolve() for path in files.values()}) < len(files):
        raise InputError("Give one or more of `field`, `inverse_field` and `jacobian`, each with a file of its own.")
    for name, path in files.items():
        check_image_output(path, loaded.facts.scan("moving" if name == "inverse_field" else "fixed").grid)
        check_writable_file(path, overwrite=overwrite, inputs=files_behind(loaded, result))
    with ExitStack() as pending:
        for name, path in files.items():
            volume = volume_of(makers[name]())
            if is_nifti_name(path) and np.isnan(volume.array).any():
                raise InputError(
                    f"Cannot write {path}: the motion is undefined in places, and ITK would read that as 0 from NIfTI. "
                    "End the name in .nrrd or .mha."
                )
            write_image(volume, pending.enter_context(whole_file(path, overwrite=overwrite)))
    return [f"Wrote {', '.join(map(str, files.values()))}.", Verdict(loaded.status, loaded.warnings)]


EXPORT = Command(
    "export",
    "Write a result's displacement field, its inverse or its Jacobian map as images.",
    shared.sized(_export),
    lambda lines, _: iter(lines),
    inputs=(shared.RESULT, *shared.REG_SCANS, *shared.VOXEL_SIZES),
    outputs=(
        Option("field", kinds.IMAGE, "", "LPS vectors in mm, from each fixed voxel to its moving point."),
        Option("inverse_field", kinds.IMAGE, "", "LPS vectors in mm, from each moving voxel to its fixed point."),
        Option("jacobian", kinds.IMAGE, "", "Each fixed voxel's volume in the moving image over its own."),
        shared.OVERWRITE,
    ),
    shows_progress=False,
    refuses_failed=True,
)
