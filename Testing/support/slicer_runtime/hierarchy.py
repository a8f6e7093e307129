"""Keeps the subject hierarchy in step with the scene, which on the desktop is the work of Qt plugins."""

import slicer
import vtk


def follow(scene):
    def add(node):
        is_data = node.IsA("vtkMRMLStorableNode") and not node.IsA("vtkMRMLCameraNode")
        if is_data and not node.GetHideFromEditors():
            hierarchy = scene.GetSubjectHierarchyNode()
            if not hierarchy.GetItemByDataNode(node):
                hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def on_added(caller, event, node):
        if not scene.IsImporting():
            add(node)

    def on_imported(caller, event):
        slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene)
        for node in list(scene.GetNodes()):
            add(node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def on_removing(caller, event, node):
        if not scene.IsClosing() and node.IsA("vtkMRMLStorableNode"):
            hierarchy = scene.GetSubjectHierarchyNode()
            if item := hierarchy.GetItemByDataNode(node):
                hierarchy.RemoveItem(item, False, False)

    scene.AddObserver(scene.NodeAddedEvent, on_added)
    scene.AddObserver(scene.EndImportEvent, on_imported)
    scene.AddObserver(scene.NodeAboutToBeRemovedEvent, on_removing)
