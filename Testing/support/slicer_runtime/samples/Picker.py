"""A tiny scripted module that uses each stand-in."""

import ctk
import qt
import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleWidget,
)


class Picker(ScriptedLoadableModule):
    def __init__(self, parent):
        super().__init__(parent)
        parent.title = "Volume picker"
        slicer.app.connect("startupCompleted()", register_sample)


def register_sample():
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        sampleName="Blank",
        uris="",
        fileNames="blank.nrrd",
        nodeNames="Blank",
        customDownloader=lambda source: slicer.mrmlScene.AddNewNodeByClass(
            "vtkMRMLScalarVolumeNode", source.nodeNames[0]
        ),
    )


class PickerLogic(ScriptedLoadableModuleLogic):
    pass


class PickerWidget(ScriptedLoadableModuleWidget, slicer.util.VTKObservationMixin):
    def setup(self):
        super().setup()
        self.logic = PickerLogic()
        self.closes = 0
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.EndCloseEvent, self.on_close)

        self.section = ctk.ctkCollapsibleButton()
        self.section.text = "Inputs"
        self.layout.addWidget(self.section)
        form = qt.QFormLayout(self.section)
        self.selector = slicer.qMRMLNodeComboBox()
        self.selector.nodeTypes = ["vtkMRMLScalarVolumeNode"]
        self.selector.setMRMLScene(slicer.mrmlScene)
        form.addRow("Volume:", self.selector)
        self.button = qt.QPushButton("Remember")
        self.button.connect("clicked(bool)", self.remember)
        self.layout.addWidget(self.button)

    def cleanup(self):
        self.removeObservers()

    def on_close(self, caller, event):
        self.closes += 1

    def remember(self):
        if slicer.util.confirmOkCancelDisplay("Remember it?"):
            self.logic.getParameterNode().SetNodeReferenceID("volume", self.selector.currentNodeID)
