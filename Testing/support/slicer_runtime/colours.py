"""Colour tables that the desktop reads from files which slicer-core does not ship, under their desktop IDs."""

import slicer
from matplotlib import colormaps


def add_file_colour_tables(scene):
    for name in ("Viridis", "Magma", "Inferno", "Plasma"):
        _add(scene, name, [(*colour, 1) for colour in colormaps[name.lower()].colors])
    _add(scene, "DivergingBlueRed", [colormaps["coolwarm"](index) for index in range(256)])
    # Label maps need these to be drawn at all. The hues are not the desktop's.
    labels = [(0, 0, 0, 0)] + [colormaps["tab20"](index % 20) for index in range(255)]
    for name in ("GenericColors", "GenericAnatomyColors"):
        _add(scene, name, labels)


def _add(scene, name, colours):
    node = slicer.vtkMRMLColorTableNode()
    node.SetTypeToFile()
    node.SetName(name)
    node.SetSingletonTag(f"File{name}.txt")
    node.SaveWithSceneOff()
    node.SetNumberOfColors(len(colours))
    node.GetLookupTable().SetTableRange(0, len(colours) - 1)
    for index, colour in enumerate(colours):
        node.SetColor(index, str(index), *colour)
    scene.AddNode(node)
