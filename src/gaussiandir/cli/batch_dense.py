"""The dense network's batch module: registers two volumes, or opens an earlier result."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from gaussiandir.cli import batch_dense_process as process
from gaussiandir.cli import batch_process
from gaussiandir.cli.batch_dense_parameters import DENSE
from gaussiandir.cli.batch_progress import started
from gaussiandir.cli.batch_request import Request
from gaussiandir.errors import InputError
from gaussiandir.io.result_members import EXTRA_MEMBERS, RESULT_FILES
from gaussiandir.results.summary import report_rows


def main(arguments: Sequence[str] | None = None) -> int:
    return process.exit_status(DENSE, arguments, _execute)


def run() -> NoReturn:
    batch_process.run(main, process.EXTRA)


def _execute(request: Request) -> int:
    folder = Path(request.texts["resultFolder"]) if "resultFolder" in request.texts else None
    sources = _sources(request)
    if not sources and folder is None:
        raise InputError("Give a fixed and a moving volume to register, or a resultFolder to open.")
    if not request.outputs and folder is None:
        raise InputError("No output was chosen. Give at least one, such as resultFolder or outputTransform.")
    if sources:
        process.check_packages(request)
    whole = started()

    # These load Numba and torch, which a mistake in the arguments need not wait for.
    import gaussiandir
    from gaussiandir.cli.batch_dense_outputs import Viewed
    from gaussiandir.cli.batch_outputs import check_output_grids, check_outputs

    kept = {f"the {role} volume": path for role, path in sources.items()}
    kept |= {f"the result's {name}": folder / name for name in (*RESULT_FILES, *EXTRA_MEMBERS) if folder}
    kept |= {"the model": Path(request.texts["model"])} if "model" in request.texts else {}
    check_outputs(replace(request, inputs=kept))
    if sources:
        check_output_grids(request, sources)
        fixed, moving = (
            process.resumable(request, path, f"{role} image") if folder else path for role, path in sources.items()
        )
        result = gaussiandir.register_dense(
            fixed,
            moving,
            out=folder,
            model=request.texts.get("model"),
            identifiers=request.identifiers,
            scheduler=request.texts.get("scheduler"),
            tls_ca_file=request.texts.get("tlsCaFile"),
            tls_cert=request.texts.get("tlsCert"),
            tls_key=request.texts.get("tlsKey"),
            **process.common_arguments(request, whole),
        )
    else:
        assert folder is not None
        result = gaussiandir.load(folder)
    viewed = Viewed(result, folder, sources)
    if keep := result.status != "failed" or request.keep_failed:
        viewed.write(request, process.saving(whole))
        whole.part(1, 1, "Done")
    written = f"nothing but {folder}" if folder and sources else "nothing"
    rows = report_rows(result.report)
    return batch_process.conclude(rows, result.status, viewed.warnings, kept=keep, written=written)


def _sources(request: Request) -> dict[str, Path]:
    """Both volumes by their roles, or neither."""
    sources = {}
    for role in ("fixed", "moving"):
        volume, path = request.inputs.get(f"{role}Volume"), request.texts.get(f"{role}Path")
        if volume and path:
            raise InputError(f"Both {role}Volume and {role}Path were given. Give one of them.")
        if source := volume or path:
            sources[role] = Path(source)
    if len(sources) == 1:
        raise InputError(f"Only the {min(sources)} volume was given. Give a fixed and a moving volume.")
    return sources
