"""Two pictures as the engine compares them, and the warped one in its own colours."""

import os
from dataclasses import dataclass

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.blocks import BlockVolume
from gaussiandir.geometry.grid import Grid, Volume, pixel_grid
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images.image_files import ImageSource, read_grid
from gaussiandir.io.images.itk import image_of
from gaussiandir.io.images.label_maps import holds_labels
from gaussiandir.io.images.photographs import has_photograph_suffix
from gaussiandir.io.images.picture_files import is_picture
from gaussiandir.registration.fundus import shows_fundus
from gaussiandir.registration.inputs import Inputs, check_scan, read_inputs
from gaussiandir.results.plain_pictures import ColourSlices, PlainPictures
from gaussiandir.results.report import ROLES
from gaussiandir.results.stain import stain
from gaussiandir.results.warp import warped_content, warped_volume

Sides = tuple[ImageSource | None, ImageSource | None]


@dataclass(frozen=True)
class PicturePair:
    medium: PlainPictures | ColourSlices
    shown: tuple[Volume, Volume]

    @classmethod
    def of(cls, fixed: ImageSource, moving: ImageSource) -> "PicturePair":
        medium = PlainPictures() if is_picture(fixed) or is_picture(moving) else ColourSlices()
        for role, source in zip(ROLES, (fixed, moving), strict=True):
            if medium.in_pixels:
                _check_has_no_place(source, role)
        return cls(medium, (medium.registered(fixed, "fixed image"), medium.registered(moving, "moving image")))

    @property
    def unit(self) -> str:
        return "px" if self.medium.in_pixels else "mm"

    def compared(self, masks: Sides) -> Inputs:
        amounts = []
        for role, image in zip(ROLES, self.shown, strict=True):
            check_scan(image, role)
            amounts.append(image_of(Volume(stain(image.array[0])[None], image.grid)))
        fixed_mask, moving_mask = map(self._mask, masks, ROLES, self.shown)
        return read_inputs(amounts[0], amounts[1], fixed_mask, moving_mask)

    def _mask(self, source: ImageSource | None, role: str, image: Volume) -> ImageSource | None:
        if source is None or not isinstance(self.medium, PlainPictures):
            return source
        mask = self.medium.read_mask(source, role)
        if mask.grid.shape != image.grid.shape:
            sizes = ["{2}×{1}".format(*each.grid.shape) for each in (mask, image)]
            raise InputError(
                f"The {role} mask measures {sizes[0]} pixels, but the {role} picture measures {sizes[1]}. "
                "Give one of that size, and check that it belongs to that picture."
            )
        return image_of(Volume(mask.array.astype(np.uint8), mask.grid))

    def advice(self) -> list[str]:
        """For a result that is not ok."""
        return [
            "These look like photographs of a fundus, which have a method of their own: `gaussiandir retina register`, "
            "or Retina Registration in Slicer."
        ] * all(shows_fundus(image.array[0]) for image in self.shown)

    def warped(self, image: Volume, onto: Grid, transform: Transform) -> Volume:
        """Beyond its edge there is more of its background."""
        if (glass := self.medium.background(image.array[0])) is None or holds_labels(BlockVolume.of(image)):
            return warped_content(image, onto, transform, must_overlap=False)
        channels = np.moveaxis(image.array.reshape(*image.grid.shape, -1), 3, 0)
        warped = [
            warped_volume(Volume(channel, image.grid), onto, transform, fill=light, must_overlap=False).array
            for channel, light in zip(channels, glass.tolist(), strict=True)
        ]
        return Volume(np.stack(warped, 3).reshape(*onto.shape, *image.array.shape[3:]), onto)


def _check_has_no_place(source: ImageSource, role: str) -> None:
    """A transform in pixels would be wrong for a scan, whose points are millimetres."""
    if is_picture(source) or (isinstance(source, str | os.PathLike) and has_photograph_suffix(source)):
        return
    if not (grid := read_grid(source, f"{role} image")).matches(pixel_grid(grid.shape[1:])):
        raise InputError(
            f"The {role} image is a scan, which lies in millimetres, but the other is a picture, which has only "
            "pixels. Give two pictures, or two scans."
        )
