"""A Zarr array seen as (slice, row, column[, component]), whatever axes it is stored with."""

import itertools
import os
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from gaussiandir.errors import InputError
from gaussiandir.geometry.blocks import Box
from gaussiandir.io.atomic import writing
from gaussiandir.io.images.checks import calling_library, explaining_failures
from gaussiandir.io.images.stacks import usable_type

# It hears of the files that this context is about to write. It may raise, to prevent that.
before_writing: ContextVar[Callable[[list[str]], None]] = ContextVar("before_writing", default=lambda _: None)


@dataclass(frozen=True, eq=False)
class ZarrVoxels:
    """`axes` has, for each stored axis, "z", "y", "x" or "c" (a vector's components), or the one index to take.

    An array of ours `has_every_chunk` as a file. Other programs leave out the empty ones.
    """

    array: zarr.Array
    axes: tuple[str | int, ...]
    path: Path
    role: str
    has_every_chunk: bool = False

    @property
    def dtype(self) -> np.dtype:
        return usable_type(np.dtype(self.array.dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._spatial(self.array.shape)

    @property
    def chunks(self) -> tuple[int, ...]:
        return self._spatial(self.array.chunks)

    @property
    def folder(self) -> Path:
        store: Any = self.array.store
        return Path(store.root, self.array.path)

    def files_of(self, box: Box) -> list[str]:
        """Where the chunks or shards that a box touches are, or would be."""
        spans = []
        sides = self.array.shards or self.array.chunks
        for taken, size, side in zip(self._selection(box), self.array.shape, sides, strict=True):
            start, stop = taken.indices(size)[:2] if isinstance(taken, slice) else (taken, taken + 1)
            spans.append(range(start // side, -(-stop // side)))
        folder, keys = self.folder, map(self.array.metadata.encode_chunk_key, itertools.product(*spans))
        return [f"{folder}{os.sep}{key.replace('/', os.sep)}" for key in keys]

    def __getitem__(self, box: Box) -> np.ndarray:
        with explaining_failures(self.path, self.role), calling_library("has a damaged chunk"):
            values = np.asarray(self.array[self._selection(box)]).transpose(self._order)
        if self.has_every_chunk and (lost := next(itertools.filterfalse(os.path.exists, self.files_of(box)), None)):
            raise lost_chunk(lost)
        return np.ascontiguousarray(values if "z" in self.axes else values[None], self.dtype)

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        before_writing.get()(self.files_of(box))
        with writing(self.path):
            self.array[self._selection(box)] = np.asarray(values).transpose(np.argsort(self._order))

    @property
    def _order(self) -> list[int]:
        kept = [axis for axis in self.axes if isinstance(axis, str)]
        return [kept.index(axis) for axis in "zyxc" if axis in kept]

    def _selection(self, box: Box) -> Any:
        sides = dict(zip("zyxc", (*box[:3], slice(None)), strict=True))
        return tuple(sides[axis] if isinstance(axis, str) else axis for axis in self.axes)

    def _spatial(self, sizes: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sizes[self.axes.index(axis)] if axis in self.axes else 1 for axis in "zyx")


def lost_chunk(file: str | Path) -> InputError:
    return InputError(f"{file} was never written, or was deleted. Run the command again, which makes it anew.")


def missing_chunk(array: zarr.Array, path: Path) -> Path | None:
    """The first chunk that has no file. Zarr would read it as zeros without a word."""
    keys = map(array.metadata.encode_chunk_key, itertools.product(*map(range, array.cdata_shape)))
    return next((path / key for key in keys if not os.path.lexists(f"{path}/{key}")), None)
