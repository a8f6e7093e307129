"""The real scene, application logic and module logics, wired as the desktop wires them."""

import slicer
import vtk

from slicer_runtime.colours import add_file_colour_tables

MODULE_LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Data": "vtkSlicerDataModuleLogic",  # Removes the display and storage nodes of a removed node.
    "Units": "vtkSlicerUnitsLogic",
    "Cameras": "vtkSlicerCamerasModuleLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "Models": "vtkSlicerModelsLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Texts": "vtkSlicerTextsLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "Sequences": "vtkSlicerSequencesLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
}
EXTRA_NODE_CLASSES = ["vtkMRMLCommandLineModuleNode", "vtkMRMLColorLegendDisplayNode", "vtkMRMLSequenceBrowserNode"]


def create_scene(folder):
    scene = slicer.vtkMRMLScene()
    cache = slicer.vtkCacheManager()
    cache.SetRemoteCacheDirectory(str(folder / "cache"))
    data_io = slicer.vtkDataIOManager()
    data_io.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(data_io)
    scene.SetURIHandlerCollection(vtk.vtkCollection())
    scene.AddNode(slicer.vtkMRMLCrosshairNode()).SetCrosshairName("default")
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
    return scene


def create_application_logic(scene, folder):
    logic = slicer.vtkSlicerApplicationLogic()
    logic.SetMRMLScene(scene)
    logic.SetTemporaryPath(str(folder))
    logic.SetHomeDirectory(str(folder))
    logic.SetShareDirectory("share")
    (folder / "share" / "ColorFiles").mkdir(parents=True)
    logic.SetSliceLogics(vtk.vtkCollection())
    logic.SetViewLogics(vtk.vtkCollection())
    return logic


def create_module_logics(scene, application_logic):
    logics = {name: getattr(slicer, class_name)() for name, class_name in MODULE_LOGICS.items()}
    application_logic.SetColorLogic(logics["Colors"])
    for name, logic in logics.items():
        logic.SetMRMLApplicationLogic(application_logic)
        application_logic.SetModuleLogic(name, logic)
        logic.SetMRMLScene(scene)
    for class_name in EXTRA_NODE_CLASSES:
        if not scene.IsNodeClassRegistered(class_name):
            scene.RegisterNodeClass(getattr(slicer, class_name)())
    add_file_colour_tables(scene)
    return logics
