"""The optional packages that some work needs."""

from importlib.util import find_spec

from gaussiandir.errors import InputError

_LARGE = ("zarr", "tifffile", "distributed", "filelock", "cryptography")
_MODULES = {
    "large": _LARGE,
    "dense": (*_LARGE, "torch", "safetensors", "skimage"),
    "retina": ("cv2",),
    "retina-networks": ("cv2", "torch", "safetensors", "transformers"),
    "retina-diffusion": ("cv2", "torch", "safetensors", "transformers", "diffusers"),
}


def require(extra: str, purpose: str) -> None:
    """Refuse, with the install command, unless an extra is installed. Nothing is imported."""
    if missing := [name for name in _MODULES[extra] if find_spec(name) is None]:
        raise InputError(f'{purpose} needs {", ".join(missing)}. Install with: pip install "gaussiandir[{extra}]"')
