"""A picture from a file that another process keeps redrawing."""

from contextlib import suppress
from pathlib import Path

import qt

_LEAST_WIDTH = 300


class Picture:
    def __init__(self) -> None:
        self.widget = qt.QLabel()
        # The picture follows the panel's width, and must not decide it.
        self.widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self._shown: object = None

    def show(self, path: Path | None, width: int) -> None:
        wanted = None
        with suppress(OSError, ValueError):
            wanted = path and (path, path.stat().st_mtime_ns, width)
        if wanted and wanted != self._shown:
            # Through an image, because a pixmap's cache cannot tell two versions of a file from the same second apart.
            image = qt.QImage(str(path)).scaledToWidth(max(width, _LEAST_WIDTH), qt.Qt.SmoothTransformation)
            self.widget.setPixmap(qt.QPixmap.fromImage(image))
        self._shown = wanted
        self.widget.visible = wanted is not None
