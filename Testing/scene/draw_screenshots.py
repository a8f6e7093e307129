"""Draw Resources/Screenshots from the phantom, through the panel: python Testing/scene/draw_screenshots.py"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[2]
PANEL_WIDTH, VIEW_SIZE = 440, (520, 460)
CLOSE_UP_MM = 104, 92, 1
STOPPED_EARLY = {"steps": 5, "coarse_steps": 10}


def save(name, *pictures):
    """Side by side, in 256 colours to keep the file small."""
    folder = ROOT / "Resources" / "Screenshots"
    folder.mkdir(exist_ok=True)
    image = Image.fromarray(np.hstack(pictures)).quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2)
    image.save(folder / f"{name}.png", optimize=True)


def draw(desktop):
    import slicer
    from display_support import look_from_the_front
    from panel_support import open_panel, press_register

    widget = open_panel(desktop)
    panel, displays = widget.panel, widget.logic.displays
    for view in ("Green", "3D"):
        desktop.render(view, size=VIEW_SIZE)
    panel.volumes.phantom.click()
    result = press_register(desktop, widget).result
    look_from_the_front(np.zeros(3), 640)

    def compared(mode):
        displays.compare(mode)
        return desktop.render("Green")

    save("comparisons", *map(compared, ("before", "overlay", "checkerboard")))
    displays.compare("overlay")
    switches = panel.displays.switches
    switches["landmark_errors"].click()
    panel.guidance.widget.collapsed = False
    save("panel", desktop.screenshot(widget.parent, width=PANEL_WIDTH))
    switches["landmark_errors"].click()

    def shown(name, *views, adjust=lambda: None):
        slicer.util.setSliceViewerLayers(result.fixed, None)
        switches[name].click()
        adjust()
        save(name.replace("_", "-"), *map(desktop.render, views))
        switches[name].click()

    def go_to_the_worst():
        slicer.util.getNode("vtkMRMLSliceNodeGreen").SetFieldOfView(*CLOSE_UP_MM)
        displays.jump_to_landmark(0)
        look_from_the_front(np.array([-25.0, 0, 0]), 580)

    shown("control_points", "Green", "3D")
    shown("field_arrows", "Green", "3D", adjust=lambda: displays.set_field_arrows(True, density=12, scale=2))
    shown("intensity_error", "Green")
    # A good result's errors are too small to see.
    widget.logic.select(settings={**widget.logic.selection.settings, **STOPPED_EARLY})
    press_register(desktop, widget)
    shown("landmark_errors", "Green", "3D", adjust=go_to_the_worst)


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT / "Testing"))
    from slicer_runtime import boot

    desktop = boot()
    desktop.start()
    draw(desktop)
    desktop.stop()
