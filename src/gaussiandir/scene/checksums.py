"""Noticing that a volume has other voxels than were registered, as after its sequence has gone to another phase."""

import json
import zlib

from vtk.util.numpy_support import vtk_to_numpy

from gaussiandir.errors import InputError
from gaussiandir.scene.scene_result import CHECKSUMS, Node, SceneResult
from gaussiandir.scene.selection import Selection


def checksums_of(pair: Selection) -> dict[str, int | None]:
    return {role: _checksum(volume) for role in ("fixed", "moving") if (volume := getattr(pair, role)) is not None}


def check_unchanged(result: SceneResult) -> None:
    for role, registered in json.loads(result.transform.GetAttribute(CHECKSUMS) or "{}").items():
        if _checksum(volume := getattr(result, role)) != registered:
            raise InputError(
                f"The {role} volume “{volume.GetName()}” has changed since it was registered. If it belongs to a "
                "sequence, go back to that phase. Otherwise register again."
            )


def _checksum(volume: Node) -> int | None:
    image = volume.GetImageData()
    voxels = None if image is None else image.GetPointData().GetScalars()
    return None if voxels is None else zlib.crc32(vtk_to_numpy(voxels))
