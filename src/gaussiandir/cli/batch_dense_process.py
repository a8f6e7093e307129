"""What the dense network's two batch modules share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaussiandir.cli import batch_process
from gaussiandir.cli.batch_interface import Interface
from gaussiandir.cli.batch_progress import within
from gaussiandir.cli.batch_request import Request, parsed
from gaussiandir.errors import InputError
from gaussiandir.progress import Progress

if TYPE_CHECKING:
    from gaussiandir.io.images.image_files import ImageSource

EXTRA = "dense"
_STARTED, _COMPUTED = 0.02, 0.97
# The workflows' messages name the flags of the `gaussiandir` command.
_OWN_NAMES = {
    "--voxel-size": "--voxelSize",
    "--tls-ca-file, --tls-cert and --tls-key": "--tlsCaFile, --tlsCert and --tlsKey",
    "Give `out`, a folder for it": "Give a result folder",
}


def exit_status(module: Interface, arguments: Sequence[str] | None, execute: Callable[[Request], int]) -> int:
    def attempt() -> int:
        request = parsed(module, arguments)
        module.settings().updated(request.changes)  # A mistake here need not wait for torch.
        try:
            with batch_process.temporary_files_in(request.texts.get("temporaryFolder")):
                return execute(request)
        except InputError as error:
            for theirs, ours in _OWN_NAMES.items():
                error.args = (str(error).replace(theirs, ours),)
            raise

    return batch_process.exit_status(attempt, EXTRA)


def check_packages(request: Request) -> None:
    batch_process.check_packages(request, EXTRA, "The dense network", needs_torch=True)


def common_arguments(request: Request, whole: Progress) -> dict[str, Any]:
    """For `register_dense` and `train_dense`."""
    advance = within(whole, _STARTED, _COMPUTED)
    memory = {"memory": request.texts["memory"]} if "memory" in request.texts else {}
    arguments = {"voxel_size": request.texts.get("voxelSize"), "overwrite": request.overwrite, "progress": advance}
    return arguments | memory | request.changes


def saving(whole: Progress) -> Progress:
    return whole.part(_COMPUTED, 1, "Saving the results")


def resumable(request: Request, path: Path, role: str) -> "ImageSource":
    """A job knows a file by its name and time, which are new at every run for a node's. It knows voxels as such."""
    from gaussiandir.io.images.image_files import read_image
    from gaussiandir.io.images.itk import image_of

    folder = request.texts.get("temporaryFolder")
    is_temporary = request.is_slicers_own(path) or (folder is not None and path.parent == Path(folder))
    return image_of(read_image(path, role)) if is_temporary and path.suffix == ".nrrd" else path
