"""Stand-in for the `ctk` module."""

import qt

from slicer_runtime.pythonqt import stand_in
from slicer_runtime.signals import declare

HEADER_HEIGHT = 24


@stand_in
class ctkCollapsibleButton(qt.QAbstractButton):
    def __init__(self, *text_and_parent):
        text = next((each for each in text_and_parent if isinstance(each, str)), "")
        super().__init__(*(each for each in text_and_parent if not isinstance(each, str)))
        self._hidden = []
        self.text = text
        self.checkable = True
        self.checked = True
        self.setContentsMargins(0, HEADER_HEIGHT, 0, 0)
        self.setSizePolicy(qt.QSizePolicy.Preferred, qt.QSizePolicy.Preferred)
        declare(self, "contentsCollapsed(bool)")
        self.connect("toggled(bool)", self._on_toggled)

    @property
    def collapsed(self):
        return not self.checked

    @collapsed.setter
    def collapsed(self, collapsed):
        self.checked = not collapsed

    def _on_toggled(self, expanded):
        self.maximumHeight = 2**24 - 1 if expanded else HEADER_HEIGHT
        self._update_children()
        self.contentsCollapsed(not expanded)

    def _update_children(self):
        if self.collapsed:
            for child in self.children():
                if child.isWidgetType() and child.isVisibleTo(self):
                    self._hidden.append(child)
                    child.hide()
        else:
            while self._hidden:
                self._hidden.pop().show()

    def event(self, event):
        # Children added while collapsed are hidden as soon as they are laid out.
        if event.type() in (qt.QEvent.LayoutRequest, qt.QEvent.Show):
            self._update_children()
        return super().event(event)

    def hitButton(self, position):
        return position.y() < HEADER_HEIGHT

    def paintEvent(self, event):
        option = qt.QStyleOptionButton()
        option.initFrom(self)
        option.rect = qt.QRect(0, 0, self.width, HEADER_HEIGHT)
        painter = qt.QStylePainter(self)
        painter.drawControl(qt.QStyle.CE_PushButtonBevel, option)
        flags = int(qt.Qt.AlignVCenter) | int(qt.Qt.TextShowMnemonic)
        painter.drawText(option.rect, flags, f"  {'▸' if self.collapsed else '▾'}  {self.text}")
        painter.end()
