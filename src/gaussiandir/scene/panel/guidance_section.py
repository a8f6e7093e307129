"""Point pairs that guide a registration, and Refine."""

from collections.abc import Callable
from functools import partial

from gaussiandir.errors import InputError
from gaussiandir.results.report import ROLES
from gaussiandir.scene.checks import check
from gaussiandir.scene.guidance import POINT_LIST, check_refinable, counts
from gaussiandir.scene.logic import RegistrationLogic
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.section import Section
from gaussiandir.scene.placing import PairPlacement
from gaussiandir.scene.scene_result import Node

_TITLE = "Guidance"
_PROMPTS = {
    "fixed": "The slice views show the fixed volume. Click a place that you can find in both volumes.",
    "moving": "The slice views show the moving volume. Click the same place in it.",
}


class GuidanceSection(Section[RegistrationLogic]):
    def __init__(self, logic: RegistrationLogic, refresh_panel: Callable[[], None], refine: Callable[[], None]) -> None:
        self._refine = refine
        self._placement: PairPlacement | None = None
        super().__init__(logic, refresh_panel)

    def build(self) -> None:
        self.make_collapsible(_TITLE, collapsed=True)
        self.lists = {}
        for role in ROLES:
            tip = f"Places in the {role} volume that the result has to match. The two lists pair up by row."
            self.lists[role] = widgets.node_selector([POINT_LIST], tip, partial(self._choose, role))
            self.form.addRow(f"{role.capitalize()} points:", self.lists[role])
        self.place = widgets.button("Place a pair", "Click a place in each volume. Press again to stop.", self._place)
        self.place.checkable = True
        self.remove = widgets.button("Remove the last", "Delete the last pair, or a point without one.", self._remove)
        self.refine = widgets.button("Refine", "Fit the result again around the pairs, as a new result.", self._refine)
        self.hint = widgets.label()
        self.form.addRow(widgets.row(self.place, self.remove, self.refine))
        self.form.addRow(self.hint)

    def refresh(self) -> None:
        if self._placement is not None:
            (self._placement.stop if self.logic.running else self._placement.advance)()
        role, selection = self._placement.role if self._placement else "", self.logic.selection
        for name, selector in self.lists.items():
            widgets.show_node(selector, getattr(selection, f"{name}_guidance"))
            selector.enabled = not role
        obstacle, pairs = self._obstacle(), min(counts(selection))
        self.place.checked = bool(role)
        self.remove.enabled = any(counts(selection)) and not role
        self.refine.enabled = not obstacle and not role
        widgets.show_message(self.hint, _PROMPTS.get(role, obstacle), "ok" if role else "plain")
        # Said in the title, because Register uses the pairs even while they are folded away.
        self.widget.text = f"{_TITLE}: using {pairs} pair{'s' * (pairs > 1)}" if pairs else _TITLE

    def stop_placing(self) -> None:
        if self._placement is not None:
            self._placement.stop()

    def _obstacle(self) -> str:
        try:
            check_refinable(self.logic.selection, self.logic.result)
            check(self.logic.selection, refining=True)
        except InputError as error:
            return str(error)
        return ""

    def _choose(self, role: str, points: Node) -> None:
        self.select(**{f"{role}_guidance": points})

    def _place(self) -> None:
        def switch() -> None:
            if self._placement is not None and self._placement.role:
                self._placement.stop()
            else:
                self.logic.guidance_lists()
                self._placement = PairPlacement(self.logic.selection, self.logic.result)

        self.attempt(switch)

    def _remove(self) -> None:
        self.attempt(self.logic.remove_last_pair)
