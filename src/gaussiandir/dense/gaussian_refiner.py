"""The Gaussian engine as the refiner of large volumes.

Each tile fits the translations of Gaussians on one lattice that the whole level shares, and keeps those of its core.
The field is then blended from all tiles' Gaussians, so it has no seams. Lengths are in the level's voxels.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from gaussiandir.cluster.job import ResumableJob
from gaussiandir.dense.fields import LONGEST_FLOW, nodes_of
from gaussiandir.dense.plan import TileNeeds
from gaussiandir.dense.refine import Pass, Refiner
from gaussiandir.dense.settings import GAUSSIAN, DenseSettings
from gaussiandir.gaussian.anatomy.parts import surroundings
from gaussiandir.gaussian.backends.numba_backend import NumbaBackend
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.intensities import Scan
from gaussiandir.gaussian.model import Gaussians
from gaussiandir.gaussian.optimiser import nodes_near, optimise
from gaussiandir.gaussian.plan import Level, Plan, resolved
from gaussiandir.gaussian.pyramid import objective_of
from gaussiandir.gaussian.sampling import BUNDLE, draw_samples
from gaussiandir.geometry.blocks import BlockVolume, Box, box_between, ends, grown, within
from gaussiandir.geometry.filters import blurred
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.images.ome_zarr import scratch_volume
from gaussiandir.progress import Progress
from gaussiandir.settings import Settings

_SPACING = 8
_HALO = 2 * _SPACING
_BLUR = 0.5
_BACKGROUND = 0.05
_LIKE_CONTRAST = Settings(
    similarity="local-ncc",
    spacing=_SPACING,
    window=5,
    width=0.55,
    neighbours=16,
    smoothness=0.25,
    slip=2,
    variance_floor=0.002,
    translation_rate=0.04,
    steps=80,
    shaping=0,
    subjects="different",
)
_TWO_CONTRASTS = replace(_LIKE_CONTRAST, similarity="local-mi", smoothness=2)
_BUNDLES = 24  # are drawn for each Gaussian, and a step uses one of them


def _in_voxels(array: np.ndarray) -> Volume:
    return Volume(array, Grid(array.shape, np.eye(3), np.zeros(3)))


def _plan(own: Pass) -> Plan:
    grid = Grid((_HALO,) * 3, np.eye(3), np.zeros(3))
    return resolved(_TWO_CONTRASTS if own.prealignment.is_across_contrasts else _LIKE_CONTRAST, grid, ["different"])


def _among(box: Box) -> Box:
    """The Gaussians in a box of voxels that starts on one."""
    start, stop = ends(box)
    return box_between(start // _SPACING, -(-stop // _SPACING))


def _lattice(translations: np.ndarray, plan: Plan) -> Gaussians:
    centres = _SPACING * np.indices(translations.shape[:3]).reshape(3, -1).T
    return Gaussians.of(centres, plan.width * _SPACING, translations.reshape(-1, 3))


def _fitted_translations(
    fixed: np.ndarray, moving: np.ndarray, region: Volume, plan: Plan, random: np.random.Generator
) -> np.ndarray:
    """For the lattice that starts at the first voxel. Gaussians away from the region stay at rest."""
    translations = np.zeros((*(-(-np.array(fixed.shape) // _SPACING) + 1), 3), np.float32)
    known = ~np.isnan(moving)
    mask = None if known.all() else _in_voxels(known)
    np.copyto(moving, fixed, where=~known)
    count = np.count_nonzero(region.array) * region.grid.spacing.prod() / _SPACING**3
    samples = draw_samples(blurred(_in_voxels(fixed), _BLUR), region, plan.window, int(_BUNDLES * count) + 64, random)
    objective = objective_of(samples, Scan(_in_voxels(moving), mask), np.eye(4), _BLUR, plan.window, plan)
    learns = np.zeros(translations.shape[:3], bool)
    learns[*np.rint(nodes_near(samples, _SPACING) / _SPACING).astype(int).T] = True
    rows = _lattice(translations, plan).rows
    learning, resting = Gaussians(rows[learns.ravel()]), Gaussians(rows[~learns.ravel()])
    level = Level(_SPACING, _BLUR, plan.window, plan.steps, BUNDLE * (int(count) + 16))
    found = optimise(
        learning, resting, objective, samples, level, plan, np.ones(3, bool), NumbaBackend(), random, Progress(), None
    )
    translations[learns] = found.translations[: len(learning)].clip(-LONGEST_FLOW, LONGEST_FLOW)
    return translations


def _fit_tile(own: Pass, translations: BlockVolume, seed: int, core: Box) -> None:
    outer = grown(core, _HALO, own.fixed.grid.shape)
    fixed, plan, kept = own.fixed.read(outer).array, _plan(own), _among(within(core, outer))
    found = np.zeros((*ends(kept)[1], 3), np.float32)
    if (fixed[within(core, outer)] > _BACKGROUND).any():
        region = surroundings(_in_voxels(fixed), plan.window / 2, _BACKGROUND)
        random = np.random.default_rng([seed, *ends(core)[0]])
        found = _fitted_translations(fixed, own.moved(outer), region, plan, random)
    translations.write(_among(core), found[kept])


def _blend_tile(own: Pass, translations: BlockVolume, core: Box) -> None:
    start, stop = ends(_among(core))
    reach, plan = _HALO // _SPACING, _plan(own)
    near = translations.read_extended(box_between(start - reach, stop + reach + 1)).array
    if not near.any():
        return own.add(core)
    field, (first, last) = GaussianField(_lattice(near, plan), plan.neighbours, NumbaBackend()), ends(nodes_of(core))
    own.add(core, field.on_lattice(np.full(3, _HALO), np.full(3, 2), np.ones(last - first, bool)) / 2)


class GaussianRefiner(Refiner):
    stage, backend, device, libraries = "Fitting the tiles", "numba", "cpu", ()
    may_worsen = False
    # Measured on Linux. The tiles are the same under any memory, because each is a fit of its own.
    needs = TileNeeds(_HALO, process_bytes=400 << 20, bytes_per_voxel=40, most_voxels=12_000_000)

    def __init__(self, settings: DenseSettings) -> None:
        self.model = {"name": GAUSSIAN, "architecture": GAUSSIAN, "checksum": None}
        self._settings = settings

    def schedule(self, levels: list[BlockVolume], is_across_contrasts: bool) -> list[BlockVolume]:
        return levels[self._settings.prealign == "gaussian" :]

    def run(self, job: ResumableJob, own: Pass, progress: Progress) -> None:
        lattice = own.fixed.grid.lattice((0, 0, 0), _SPACING, -(-np.array(own.fixed.grid.shape) // _SPACING))
        name, chunk = f"{own.name}-gaussians", np.array(own.plan.tile) // _SPACING
        translations = scratch_volume(job.folder / name, lattice, np.float32, vectors=True, chunk=chunk)
        job.run(name, partial(_fit_tile, own, translations, self._settings.seed), own.cores, progress.part(0, 0.85))
        job.run(own.name, partial(_blend_tile, own, translations), own.cores, progress.part(0.85, 1))
