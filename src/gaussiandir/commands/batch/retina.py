"""RetinaRegCLI: registers two fundus photographs, or generates a pair to try."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gaussiandir
from gaussiandir.commands import kinds, shared
from gaussiandir.commands.batch.gaussian import OUTPUT_REPORT, OUTPUT_TRANSFORM, RETURNED, SECONDS
from gaussiandir.commands.batch.module import NOTICE, BatchModule, Group, flagged
from gaussiandir.commands.batch.request import Request, started, until
from gaussiandir.commands.declaration import Option, Summary, Verdict, setting_options
from gaussiandir.commands.retina import RETINA_REGISTER
from gaussiandir.errors import InputError
from gaussiandir.extras import retina_extra
from gaussiandir.io.result_members import MATCHES, RESULT_FILES, RETINA_MEMBERS
from gaussiandir.progress import Progress
from gaussiandir.results.summary import report_rows
from gaussiandir.retina.settings import RetinaSettings

if TYPE_CHECKING:
    from gaussiandir.geometry.grid import Grid
    from gaussiandir.geometry.transform import Transform
    from gaussiandir.results.result import Result

_REGISTERED = 0.85


def _extra(given: Mapping[str, Any]) -> str:
    return retina_extra(RetinaSettings(method=given.get("method", "gaussian")).method, given.get("model", ""))


def _execute(request: Request) -> Summary:
    method, folder = RetinaSettings().updated(request.changes).method, request.get("out")
    _check_given(request)
    request.check_packages(_extra(request.given), f"The {method} method", needs_torch=method != "gaussian")
    whole = started()

    # These load Numba and OpenCV, which a mistake in the arguments need not wait for.
    import numpy as np

    from gaussiandir.commands.batch import outputs
    from gaussiandir.io.atomic import check_writable_folder

    models, members = request.chosen("model", "matcher"), (*RESULT_FILES, *RETINA_MEMBERS)
    kept = request.inputs | {f"the {name}": Path(source) for name, source in models.items()}
    outputs.check_outputs(request, kept | {f"the result's {name}": folder / name for name in members if folder})
    if "output_phantom" in request.outputs:
        from gaussiandir.phantoms.fundus import phantom_pair

        whole.part(0, 1, "Generating two photographs")
        pair = phantom_pair()
        arrays = {name: getattr(pair, name) for name in ("fixed", "moving", "fixed_points", "moving_points")}
        outputs.write_together(
            request, {"output_phantom": lambda path: np.savez(path, **arrays)}, {}, whole, _REGISTERED
        )
        return
    if folder is not None:
        check_writable_folder(folder, overwrite=bool(request.get("overwrite")), owned=members, inputs=kept.values())
    fixed, moving = (request.source(path, f"{role} photograph", vectors=True) for role, path in request.inputs.items())
    result = gaussiandir.register_retina(fixed, moving, progress=until(whole, _REGISTERED), **models, **request.changes)
    _write(request, result, whole)
    yield from report_rows(result.report)
    yield Verdict(result.status, result.warnings)


def _check_given(request: Request) -> None:
    if "output_phantom" in request.outputs:
        if request.inputs or request.get("out") or len(request.outputs) > 1:
            raise InputError("outputPhantom is made in place of a registration. Give it alone, or leave it out.")
    elif len(request.inputs) < 2:
        raise InputError("Give two photographs, as fixedVolume and movingVolume.")
    elif not request.outputs and not request.get("out"):
        raise InputError("No output was chosen. Give at least one, such as resultFolder or outputTransform.")


def _write(request: Request, result: "Result", whole: Progress) -> None:
    """The result is in pixels, and the outputs go where the two photographs lie in the world."""
    from gaussiandir.commands.batch import outputs
    from gaussiandir.geometry.grid import Volume
    from gaussiandir.io.images.image_files import has_image_suffix, read_grid, write_image
    from gaussiandir.io.images.itk import volume_of
    from gaussiandir.io.transforms import write_transform
    from gaussiandir.results.report import write_report

    report, grids, identifiers = result.report, [], bool(request.get("identifiers"))
    for role, path in request.inputs.items():
        grid = read_grid(path, f"{role} photograph") if has_image_suffix(path) else result.mapping_from(role).grid
        grids.append(replace(grid, dimension=3))
    if folder := request.get("out"):
        whole.part(_REGISTERED, 1, "Saving the results")
        result.save(folder, overwrite=bool(request.get("overwrite")), identifiers=identifiers)
    writers: outputs.Writers = {
        "output_transform": lambda path: write_transform(_placed(result.mapping.whole(), *grids), path),
        "output_volume": lambda path: write_image(Volume(volume_of(result.warped).array, grids[0]), path),
        "output_matches": result.members[MATCHES],
        "output_report": partial(write_report, report, identifiers=identifiers),
    }
    returned = outputs.returned_values(request, report, result.warnings)
    returned |= {"matchCount": report["matches"], "seconds": report["timings"]["total"]}
    outputs.write_together(request, writers, returned, whole, (1 + _REGISTERED) / 2)


def _placed(in_pixels: "Transform", fixed: "Grid", moving: "Grid") -> "Transform":
    """In 3D, as Slicer reads no other. It takes the fixed slice onto the moving one, and is alike at every depth."""
    import numpy as np

    from gaussiandir.geometry.grid import Grid, Volume
    from gaussiandir.geometry.transform import Transform

    from_fixed, from_moving = (grid.matrix[:, [2, 1, 0, 3]] for grid in (fixed, moving))
    # Either side of a slice will do, and this one makes the transform no mirror.
    from_moving[:, 2] *= np.sign(np.linalg.det(from_fixed @ from_moving))
    nodes = in_pixels.field.grid
    slab = Grid((2, *nodes.shape[1:]), np.column_stack([(0, 0, 2), nodes.axes[:, 1:]]), np.append(nodes.origin[:2], -1))
    field = Volume(np.repeat(in_pixels.field.array, 2, axis=0), slab.moved(from_fixed))
    return Transform(from_moving @ in_pixels.affine @ np.linalg.inv(from_fixed), field)


RETINA_BATCH = BatchModule(
    "RetinaRegCLI",
    "Retina Registration Batch",
    f"Registration of two fundus photographs. {NOTICE}",
    "[OPTION ...] --fixedVolume FILE --movingVolume FILE --resultFolder PATH",
    (
        Group(
            "Inputs",
            "Two photographs of one eye, each a colour or grey volume of one slice. Parent transforms are ignored.",
            flagged(RETINA_REGISTER["fixed"], RETINA_REGISTER["moving"]),
            "input",
        ),
        Group(
            "Method",
            "A model that is named on the Hugging Face hub is downloaded from there, as is retinaregnet's default.",
            (*setting_options(RetinaSettings), RETINA_REGISTER["model"], RETINA_REGISTER["matcher"]),
        ),
        Group(
            "Outputs",
            "Choose at least one. Nothing is written if there is no reliable match.",
            (
                RETINA_REGISTER["out"].but(own_parameter="resultFolder"),
                OUTPUT_TRANSFORM,
                Option(
                    "output_volume",
                    kinds.PHOTOGRAPH,
                    "Warped photograph",
                    "The moving photograph on the fixed one's pixels. Choose a vector volume for colour.",
                ),
                Option(
                    "output_matches", kinds.file_of(".csv"), "Matches file", "The matched points, in pixels, as CSV."
                ),
                OUTPUT_REPORT,
            ),
            "output",
        ),
        Group("Saving", "When to write the outputs.", (shared.OVERWRITE, shared.IDENTIFIERS)),
        Group(
            "Example",
            "Without photographs, a pair can be generated in place of a registration.",
            (
                Option(
                    "output_phantom", kinds.file_of(".npz"), "Generated pair", "A pair with its landmarks, for NumPy."
                ),
            ),
            "output",
            advanced=True,
        ),
    ),
    _execute,
    (
        RETURNED["status"].but(help="ok or doubtful."),
        *(RETURNED[name] for name in ("warnings", "similarity_before", "similarity_after", "folded_percent")),
        RETURNED["largest_motion"].but(label="Largest motion (px)", help="Of any fixed pixel, in pixels."),
        Option("match_count", kinds.WHOLE, "Matches", "How many points were matched and kept."),
        SECONDS,
    ),
    extra=_extra,
)
