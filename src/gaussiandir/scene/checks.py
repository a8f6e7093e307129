"""Why a selection cannot be registered. Quick enough to ask whenever the panel changes."""

from collections.abc import Iterable

import slicer

from gaussiandir.errors import InputError
from gaussiandir.scene.guidance import check_pairs
from gaussiandir.scene.nodes import is_in_scene, is_under
from gaussiandir.scene.scene_result import Node
from gaussiandir.scene.selection import OUTPUTS, Selection
from gaussiandir.settings import Settings


def check(selection: Selection, *, refining: bool = False) -> Settings:
    """Raise an `InputError` for the first problem; otherwise return the settings in their proper types."""
    check_volumes(selection)
    _check_mask(selection.fixed_mask, selection.fixed_segment, "fixed")
    _check_mask(selection.moving_mask, selection.moving_segment, "moving")
    if not refining:
        _check_initial_transform(selection)
    check_pairs(selection)
    check_outputs(selection.outputs)
    settings = Settings().updated(selection.settings)
    check_loaded("gaussiandircli")
    return settings


def check_volumes(selection: Selection) -> None:
    if missing := [role for role in ("fixed", "moving") if getattr(selection, role) is None]:
        raise InputError(f"Choose a {' and a '.join(missing)} volume.")
    for role, node in selection.nodes.items():
        check_in_scene(node, role)
    check_volume(selection.fixed, "fixed")
    check_volume(selection.moving, "moving")
    if selection.fixed is selection.moving:
        raise InputError("The fixed and the moving volume are the same. Choose two different volumes.")


def check_in_scene(node: Node, role: str) -> None:
    if not is_in_scene(node):
        raise InputError(f"The {role} is not a node of the scene. Load it, and give its node.")


def check_outputs(outputs: Iterable[str]) -> None:
    if unknown := set(outputs) - set(OUTPUTS):
        raise InputError(f"There is no output called {min(unknown)!r}. Choose from: {', '.join(OUTPUTS)}.")


def check_loaded(batch_module: str) -> None:
    if not hasattr(slicer.modules, batch_module):
        raise InputError(
            "GaussianDIR's batch module, which does the work, is not loaded. Add the BatchModules folder to "
            "Application Settings > Modules > Additional module paths, and restart Slicer."
        )


def segment_id(segmentation_node: Node, name_or_id: str, role: str) -> str:
    """A segmentation's only segment need not be named."""
    segmentation = segmentation_node.GetSegmentation()
    ids = list(segmentation.GetSegmentIDs())
    if not ids:
        raise InputError(f"The {role} mask has no segments. Draw one, or leave the mask out.")
    if name_or_id in ids:
        return name_or_id
    if found := segmentation.GetSegmentIdBySegmentName(name_or_id) if name_or_id else len(ids) == 1 and ids[0]:
        return str(found)
    names = ", ".join(segmentation.GetSegment(each).GetName() for each in ids)
    raise InputError(f"Choose one segment of the {role} mask: {names}.")


def has_voxels(volume: Node) -> bool:
    return volume.GetImageData() is not None and volume.GetImageData().GetNumberOfPoints() > 0


def check_volume(volume: Node, role: str) -> None:
    if not volume.IsA("vtkMRMLScalarVolumeNode"):
        raise InputError(f"“{volume.GetName()}” is not a volume. Choose another {role} volume.")
    if not has_voxels(volume):
        raise InputError(f"The {role} volume has no voxels. Choose another one.")
    image = volume.GetImageData()
    if image.GetPointData().GetScalars() is None or image.GetNumberOfScalarComponents() > 1:
        raise InputError(
            f"The {role} volume has several values in each voxel (colours, vectors or tensors). "
            "Make a grey volume of it, as the Vector to Scalar Volume module does, and choose that."
        )


def _check_mask(mask: Node, segment: str, role: str) -> None:
    if mask is None:
        return
    if mask.IsA("vtkMRMLSegmentationNode"):
        segment_id(mask, segment, role)
    elif not mask.IsA("vtkMRMLLabelMapVolumeNode"):
        raise InputError(f"The {role} mask is neither a segmentation nor a label map. Choose one that is.")
    elif not has_voxels(mask):
        raise empty_mask(role)


def empty_mask(role: str) -> InputError:
    return InputError(f"The {role} mask is empty. Mark the region to register, or leave the mask out.")


def _check_initial_transform(selection: Selection) -> None:
    initial = selection.initial_transform
    if initial is None:
        return
    if not initial.IsA("vtkMRMLTransformNode"):
        raise InputError(f"“{initial.GetName()}” is not a transform. Choose another initial transform.")
    if is_under(selection.moving, initial):
        raise InputError(
            "The moving volume is already displayed under the initial transform, which would count twice. "
            "Leave the initial transform out."
        )
