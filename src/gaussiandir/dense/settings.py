"""Every setting of the dense network's registration and training."""

from dataclasses import dataclass

from gaussiandir.settings import SettingGroup, choice, number

# The model that is no network: Gaussian control points, fitted tile by tile.
GAUSSIAN = "gaussian"


@dataclass(frozen=True, kw_only=True)
class _Computing(SettingGroup):
    device: str = choice("auto cpu cuda", "Where a network runs; auto takes a CUDA GPU if there is one")
    threads: int | None = number(int, None, 1, 1024, "", "Most CPU threads to use")
    seed: int = number(int, 0, 0, 2**32 - 1, "", "The same seed and thread count give the same result")


@dataclass(frozen=True, kw_only=True)
class DenseSettings(_Computing):
    """How to register large volumes."""

    prealign: str = choice("gaussian affine none", "What aligns a small copy before the tiles refine it")
    tiling: str = choice("seamless overlap", "Tiles that join exactly, or the paper's patches that overlap by half")
    passes: int = number(int, 2, 1, 8, "", "How often a network goes over the finest level")
    tile: int | None = number(int, None, 32, 1024, "voxels", "Side of a tile; auto is what fits the memory")
    storage: str = choice("auto files ome-zarr", "How the result is stored; auto is OME-Zarr when too large for memory")
    workers: int | None = number(int, None, 0, 256, "", "Processes of the local cluster; 0 works in this process")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(_Computing):
    """How to train a network."""

    architecture: str = choice("dense voxelmorph paper", "Our network, its U-Net baseline, or the paper's as published")
    prealign: str = choice("affine gaussian none", "How the volumes are aligned to the first one")
    steps: int = number(int, 3000, 1, 10_000_000, "", "Optimisation steps")
    minutes: float | None = number(float, None, 0.01, 1e6, "minutes", "Train for this long, whatever the steps")
    patch: int = number(int, 64, 24, 256, "voxels", "Side of a training patch")
    batch_size: int = number(int, 2, 1, 256, "patches", "Patches in each step")
    rate: float | None = number(float, None, 1e-7, 1, "", "Highest learning rate; auto is lower when fine-tuning")
    smoothness: float = number(float, 0.2, 0, 1000, "", "Weight of the diffusion loss, where the warp is not known")
    edge_share: float = number(float, 0.1, 0, 1, "of a patch", "Canny edges that a patch needs, if a third have them")
    generated: float = number(float, 0.0, 0, 1, "of the patches", "How many come from generated tissue")
