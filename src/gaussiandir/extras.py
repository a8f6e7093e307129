"""The optional packages that some work needs, and the private folder in which Slicer installs them for its worker."""

import hashlib
import os
import re
import sys
import sysconfig
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from gaussiandir.errors import MissingExtra

_LARGE_MODULES = ("zarr", "tifffile", "distributed", "cryptography")
_MODULES = {
    "large": _LARGE_MODULES,
    "dense": (*_LARGE_MODULES, "torch", "safetensors", "skimage"),
    "surfaces": ("vtkmodules",),
    "retina": ("cv2",),
    "retina-networks": ("cv2", "torch", "safetensors", "transformers"),
    "retina-diffusion": ("cv2", "torch", "safetensors", "transformers", "diffusers"),
}
HOME_VARIABLE = "GAUSSIANDIR_PACKAGES"
# What a registration imports. Only pictures, pages and the `gaussiandir` command need the rest of the base install.
WORKER_REQUIREMENTS = (
    "filelock>=3.13",
    "h5py>=3.10",
    "isal>=1.6",
    "nibabel>=5.2",
    "numba>=0.61,<0.69",
    "numpy>=1.26",
    "pillow>=10.1",
    "pydicom>=3.0.1",
    "scipy>=1.13",
    "SimpleITK>=2.5",
)
_CLUSTER = "cloudpickle", "cryptography", "dask>=2025.5", "distributed>=2025.5", "psutil"
_LARGE = *_CLUSTER, "imagecodecs", "numcodecs", "tifffile", "zarr>=3.1.5"
_RETINA = ("opencv-python-headless>=4.10",)
_RETINA_NETWORKS = *_RETINA, "huggingface_hub", "safetensors>=0.4", "transformers>=4.54"
_RETINA_DIFFUSION = *_RETINA_NETWORKS, "diffusers>=0.34"
_WORKFLOWS = *_LARGE, "Jinja2>=3.1", "matplotlib>=3.8"
# What a worker needs beside those for an extra. torch is left out, as it comes from Slicer's PyTorch extension.
EXTRA_REQUIREMENTS: dict[str, tuple[str, ...]] = {
    "": (),
    "dense": (*_LARGE, "matplotlib>=3.8", "safetensors>=0.4", "scikit-image>=0.22"),
    "workflows": _WORKFLOWS,
    "retina-cohort": (*_WORKFLOWS, *_RETINA),
    "retina-networks-cohort": (*_WORKFLOWS, *_RETINA_NETWORKS),
    "retina-diffusion-cohort": (*_WORKFLOWS, *_RETINA_DIFFUSION),
    "retina": _RETINA,
    "retina-networks": _RETINA_NETWORKS,
    "retina-diffusion": _RETINA_DIFFUSION,
}
# What a torch before some release needs, though pip is not told so. Intel macOS has none after 2.2.
_BEFORE_TORCH = {(2, 3): ("numpy<2",), (2, 4): ("safetensors<0.8",), (2, 6): ("transformers<5", "diffusers<0.36")}
GET_TORCH = "Add the PyTorch extension in Slicer's Extensions Manager and install torch in its PyTorch Utils module"


def require(extra: str, purpose: str) -> None:
    """Refuse, with the install command, unless an extra is installed. Nothing is imported."""
    if missing := [name for name in _MODULES[extra] if find_spec(name) is None]:
        raise MissingExtra(extra, purpose, missing)


def limits_for_torch(extra: str, version: str) -> tuple[str, ...]:
    """Further requirements on an extra's packages, so that they work with the torch that Slicer has."""
    names = {text.split(">")[0] for text in (*WORKER_REQUIREMENTS, *EXTRA_REQUIREMENTS[extra])}
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    limits = (text for first, texts in _BEFORE_TORCH.items() if release < first for text in texts)
    return tuple(text for text in limits if text.split("<")[0] in names)


def private_folder(extra: str = "") -> Path:
    """Its name follows from this Python and its own packages, which the private ones were chosen to suit.

    So Slicer and its `PythonSlicer` agree on it, and a Slicer whose packages have changed gets a new one.
    Each extra has a whole set of its own, so that installing it cannot break the others.
    """
    own = [_own_version(name) for name in ("numba", "numpy", "scipy", "SimpleITK")]
    digest = hashlib.sha256(repr([sysconfig.get_platform(), *own]).encode()).hexdigest()
    return _home() / f"{sys.implementation.cache_tag}-{digest[:10]}{extra and '-'}{extra}"


def use_private_packages(extra: str = "") -> None:
    """For the worker, before it imports numpy. Never for Slicer's own process."""
    if (folder := private_folder(extra)).is_dir():
        sys.path.insert(0, str(folder))


def retina_extra(method: str, model: str) -> str:
    """The set that registers photographs. Nothing but its name can tell a diffusion model on a hub from another."""
    if method == "gaussian":
        return "retina"
    has_index = model and os.path.isfile(Path(model, "model_index.json"))  # noqa: PTH113, as Path's may raise.
    is_diffusion = has_index or "diffusion" in Path(model).name.lower()
    return "retina-diffusion" if is_diffusion or private_folder("retina-diffusion").is_dir() else "retina-networks"


def _own_version(name: str) -> str | None:
    places = [place for place in sys.path if Path(place).parent != _home()]
    return next((found.version for found in metadata.distributions(name=name, path=places)), None)


def _home() -> Path:
    if chosen := os.environ.get(HOME_VARIABLE):
        return Path(chosen).expanduser().absolute()
    return user_folder() / "packages"


def user_folder() -> Path:
    """Where this user's own data is kept."""
    if sys.platform == "win32":
        data = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    elif sys.platform == "darwin":
        data = "~/Library/Application Support"
    else:
        data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    # Unlike Path's, this expanduser does not raise for an account without a home, as in some containers.
    return Path(os.path.expanduser(data), "GaussianDIR")  # noqa: PTH111
