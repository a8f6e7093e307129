"""Offscreen slice and 3D views, drawn by Slicer's real displayable managers."""

import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

VIEW_SIZE = (480, 400)
SHARED_MANAGERS = [
    "vtkMRMLMarkupsDisplayableManager",
    "vtkMRMLColorLegendDisplayableManager",
    "vtkMRMLOrientationMarkerDisplayableManager",
    "vtkMRMLRulerDisplayableManager",
]


class View:
    def __init__(self, logic, factory, manager_names):
        self._logic = logic
        self._renderer = vtk.vtkRenderer()
        self._window = vtk.vtkRenderWindow()
        self._window.SetOffScreenRendering(True)
        self._window.SetMultiSamples(0)
        self._window.SetSize(*VIEW_SIZE)
        self._window.AddRenderer(self._renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self._window)

        factory = factory.GetInstance()
        factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        for name in manager_names + SHARED_MANAGERS:
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self._managers = factory.InstantiateDisplayableManagers(self._renderer)
        self._managers.SetMRMLDisplayableNode(self._node())
        self._logic.SetDisplayableManagerGroup(self._managers)

    def renderWindow(self):
        return self._window

    def forceRender(self):
        self._window.Render()

    def scheduleRender(self):
        """Nothing is drawn until a test asks for pixels."""

    def displayableManagerByClassName(self, name):
        return self._managers.GetDisplayableManagerByClassName(name)

    def _resize(self, size):
        self._window.SetSize(*size)

    def _pixels(self):
        self.forceRender()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self._window)
        grab.ReadFrontBufferOff()
        grab.Update()
        width, height, _ = grab.GetOutput().GetDimensions()
        return vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3)[::-1].copy()

    def _close(self):
        self._logic.SetDisplayableManagerGroup(None)
        self._managers.SetMRMLDisplayableNode(None)
        self._window.Finalize()
        self._window = self._managers = self._interactor = self._renderer = None


class SliceView(View):
    def __init__(self, logic):
        managers = [
            "vtkMRMLModelSliceDisplayableManager",
            "vtkMRMLCrosshairDisplayableManager",
            "vtkMRMLTransformsDisplayableManager2D",
            "vtkMRMLSegmentationsDisplayableManager2D",
        ]
        super().__init__(logic, slicer.vtkMRMLSliceViewDisplayableManagerFactory, managers)
        self._mapper = vtk.vtkImageMapper()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        self._image = vtk.vtkActor2D()
        self._image.SetMapper(self._mapper)
        self._image.GetProperty().SetDisplayLocationToBackground()
        self._renderer.AddViewProp(self._image)
        self._renderer.GetActiveCamera().ParallelProjectionOn()

    def mrmlSliceNode(self):
        return self._logic.GetSliceNode()

    _node = mrmlSliceNode

    def forceRender(self):
        # The logic's output port changes with its layers, and is None when there are none.
        connection = self._logic.GetImageDataConnection()
        self._mapper.SetInputConnection(connection)
        self._image.SetVisibility(connection is not None)
        super().forceRender()

    def _resize(self, size):
        super()._resize(size)
        self._logic.ResizeSliceNode(*size)


class ThreeDView(View):
    def __init__(self, logic):
        managers = [
            "vtkMRMLCameraDisplayableManager",
            "vtkMRMLViewDisplayableManager",
            "vtkMRMLModelDisplayableManager",
            "vtkMRMLTransformsDisplayableManager3D",
            "vtkMRMLSegmentationsDisplayableManager3D",
        ]
        super().__init__(logic, slicer.vtkMRMLThreeDViewDisplayableManagerFactory, managers)

    def mrmlViewNode(self):
        return self._logic.GetViewNode()

    _node = mrmlViewNode

    def cameraNode(self):
        return slicer.modules.cameras.logic().GetViewActiveCameraNode(self._node())

    def forceRender(self):
        self._renderer.ResetCameraClippingRange()
        super().forceRender()

    def resetCamera(self):
        self._renderer.ResetCamera()

    def resetFocalPoint(self):
        """Centre the view on what is shown, leaving the box and its labels out of the bounds."""
        node = self._node()
        box, labels = node.GetBoxVisible(), node.GetAxisLabelsVisible()
        node.SetBoxVisible(0)
        node.SetAxisLabelsVisible(0)
        bounds = vtk.vtkBoundingBox(self._renderer.ComputeVisiblePropBounds())
        node.SetBoxVisible(box)
        node.SetAxisLabelsVisible(labels)
        if bounds.IsValid():
            centre = [0.0] * 3
            bounds.GetCenter(centre)
            self._renderer.GetActiveCamera().SetFocalPoint(centre)
        node.InvokeEvent(node.ResetFocalPointRequestedEvent)
