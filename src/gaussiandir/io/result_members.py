"""What a result folder may hold beyond the usual files. Such names are a result's only if its report lists them."""

import json
from pathlib import Path

RESULT_FILES = TRANSFORM, WARPED, GAUSSIANS, REPORT = "transform.h5", "warped.nii.gz", "gaussians.npz", "report.json"
PICTURES = OVERLAY, DIFFERENCE = "overlay.png", "difference.png"
LARGE_FOLDERS = FIELD, LARGE_WARPED, PREVIEW = "field.ome.zarr", "warped.ome.zarr", "preview"
PREVIEW_IMAGES = {"fixed": "fixed.nii.gz", "moving": "moving.nii.gz"}
WARPED_PHOTOGRAPH, CHECKERBOARD, MOSAIC = "warped.png", "checkerboard.png", "mosaic.png"
MATCHES_PICTURE, MATCHES = "matches.png", "matches.csv"
RETINA_MEMBERS = (WARPED_PHOTOGRAPH, CHECKERBOARD, MOSAIC, MATCHES_PICTURE, MATCHES)
EXTRA_MEMBERS = (*PICTURES, *LARGE_FOLDERS, *RETINA_MEMBERS)
MEMBERS_KEY = "members"
LARGE_STORAGE = "ome-zarr"
RETINA_KIND = "retina"
UNFINISHED = ".unfinished"


def listed_members(folder: Path) -> list[str]:
    """The extra members of the result that is in `folder` now."""
    try:
        listed = json.loads((folder / REPORT).read_text(encoding="utf-8-sig"))[MEMBERS_KEY]
        return [name for name in EXTRA_MEMBERS if name in listed]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def foreign_entry(member: Path) -> Path | None:
    """Something that a user has put into a preview, or an OME-Zarr image, of ours."""

    def is_ours(name: str) -> bool:
        if name.startswith(".") or name in ("Thumbs.db", "desktop.ini"):
            return True
        if member.name == PREVIEW:
            return name in (*RESULT_FILES, *listed_members(member), *PREVIEW_IMAGES.values())
        return name.isdigit()

    return next((entry for entry in sorted(member.iterdir()) if not is_ours(entry.name)), None)


def is_our_ome_zarr(path: Path) -> bool:
    try:
        return "gaussiandir" in json.loads((path / ".zattrs").read_bytes())
    except (OSError, ValueError, TypeError):
        return False
