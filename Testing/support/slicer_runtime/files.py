"""Stand-in for the IO manager, through which `slicer.util.loadVolume`, `saveScene` and the like reach real readers."""

from pathlib import Path

import SimpleITK as sitk
import slicer

LABEL_MAP, SINGLE_FILE = 1, 4  # vtkSlicerVolumesLogic::LoadingOptions
PHOTOGRAPHS = ".jpg", ".jpeg", ".png", ".tif", ".tiff"


class IOManager:
    def loadNodes(self, file_type, properties, loaded, messages):
        path = str(properties["fileName"])
        if file_type == "SceneFile":
            return slicer.mrmlScene.ReadFromMRB(path, properties.get("clear", False), messages)
        node = READERS[file_type](path, properties)
        if node is not None:
            loaded.AddItem(node)
        return node is not None

    def fileWriterFileType(self, node):
        return node.GetNodeTagName() + "File"

    def saveNodes(self, file_type, properties, messages):
        path = str(properties["fileName"])
        if file_type == "SceneFile":
            return slicer.mrmlScene.WriteToMRB(path, None, messages)
        node = slicer.mrmlScene.GetNodeByID(properties["nodeID"])
        node.AddDefaultStorageNode(path)
        node.GetStorageNode().SetFileName(path)
        return bool(node.GetStorageNode().WriteData(node))


def _name(path, properties):
    return properties.get("name") or slicer.mrmlScene.GetUniqueNameByString(Path(path).name.split(".")[0])


def _as_nrrd(path):
    """slicer-core's ITK lacks these formats, so SimpleITK's copy of the desktop's readers decodes them."""
    image, copy = sitk.ReadImage(path), Path(slicer.app.temporaryPath, f"{Path(path).stem}.nrrd")
    sitk.WriteImage(sitk.JoinSeries(image) if image.GetDimension() == 2 else image, copy)
    return str(copy)


def _read_volume(path, properties):
    if Path(path).suffix.lower() in PHOTOGRAPHS:
        try:
            path = _as_nrrd(path)
        except RuntimeError:
            return None
    is_label_map = properties.get("labelmap", False)
    options = LABEL_MAP * is_label_map | SINGLE_FILE * properties.get("singleFile", False)
    node = slicer.modules.volumes.logic().AddArchetypeVolume(path, _name(path, properties), options)
    if node is not None and properties.get("show", True):
        slicer.util.setSliceViewerLayers(**{"label" if is_label_map else "background": node}, fit=True)
    return node


def _read_markups(path, properties):
    node_id = slicer.modules.markups.logic().LoadMarkups(path, _name(path, properties))
    return slicer.mrmlScene.GetNodeByID(node_id) if node_id else None


READERS = {
    "VolumeFile": _read_volume,
    "MarkupsFile": _read_markups,
    "TransformFile": lambda path, _: slicer.modules.transforms.logic().AddTransform(path, slicer.mrmlScene),
    "ModelFile": lambda path, _: slicer.modules.models.logic().AddModel(path),
    "TableFile": lambda path, properties: slicer.modules.tables.logic().AddTable(path, _name(path, properties)),
    "SegmentationFile": lambda path, _: slicer.modules.segmentations.logic().LoadSegmentationFromFile(path),
}
