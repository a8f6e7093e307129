"""What the panel's sections share."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import qt

from gaussiandir.errors import InputError
from gaussiandir.scene.module_logic import ModuleLogic
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.widgets import Widget

Logic = TypeVar("Logic", bound=ModuleLogic)


class Section(Generic[Logic]):
    """Passes what the user does to the logic, and shows the logic's state. It keeps none of its own."""

    is_live_during_a_run = False

    def __init__(self, logic: Logic, refresh_panel: Callable[[], None]) -> None:
        self.logic: Logic = logic
        self._refresh_panel = refresh_panel
        self.message = widgets.label()
        self.message.visible = False
        # One plain child, because a collapsible button shows and hides its direct children as it sees fit.
        self.body = qt.QWidget()
        self.form = widgets.form(self.body, indent=0)
        self.widget: Widget = self.body
        self.build()
        self.form.addRow(self.message)

    def build(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        raise NotImplementedError

    def make_collapsible(self, title: str, *, collapsed: bool) -> None:
        self.widget = widgets.collapsible(title, collapsed=collapsed)
        qt.QVBoxLayout(self.widget).addWidget(self.body)

    def attempt(self, action: Callable[[], object]) -> None:
        """Do something for the user, and say beside the controls why if it is refused."""
        widgets.show_message(self.message, "")
        try:
            action()
        except InputError as error:
            widgets.show_message(self.message, str(error), "doubtful")
        self._refresh_panel()

    def select(self, **changes: Any) -> None:
        self.attempt(lambda: self.logic.select(**changes))
