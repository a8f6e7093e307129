"""Draw Resources/Screenshots from the phantom, through the panel: python Testing/scene/draw_screenshots.py"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[2]
PANEL_WIDTH, VIEW_SIZE = 440, (520, 460)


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
    for name, switch in panel.displays.switches.items():
        slicer.util.setSliceViewerLayers(result.fixed, None)
        switch.click()
        if name == "landmark_errors":
            displays.jump_to_landmark(0)
            look_from_the_front(np.zeros(3), 640)
            desktop.wait_until(lambda: True)
            save("panel", desktop.screenshot(widget.parent, width=PANEL_WIDTH))
        views = ["Green"] if name == "intensity_error" else ["Green", "3D"]
        save(name.replace("_", "-"), *map(desktop.render, views))
        switch.click()
        slicer.app.layoutManager().resetSliceViews()


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT / "Testing"))
    from slicer_runtime import boot

    desktop = boot()
    desktop.start()
    draw(desktop)
    desktop.stop()
