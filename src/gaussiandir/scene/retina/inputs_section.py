"""The photographs, the method and the result folder."""

from functools import partial

import slicer

from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.pair_widgets import VOLUMES
from gaussiandir.scene.panel.path_fields import add_result_folder, ask_for_file, ask_for_folder, browse_button
from gaussiandir.scene.panel.section import Section
from gaussiandir.scene.retina.downloads import DEFAULT_FEATURES
from gaussiandir.scene.retina.logic import RetinaLogic
from gaussiandir.settings import definitions

_METHOD = definitions(RetinaSettings)["method"]
_FILES = "Photographs (*.jpg *.jpeg *.png *.tif *.tiff *.JPG *.JPEG *.PNG *.TIF *.TIFF);;All files (*)"
_ROLES = {"fixed": "The photograph that stays where it is.", "moving": "The photograph that is warped to match."}
_MODELS = {
    "model": "A weights file; for retinaregnet, a folder or a name on the Hugging Face hub.",
    "matcher": "SuperPoint with LightGlue: a folder, or a name on the Hugging Face hub.",
}


class InputsSection(Section[RetinaLogic]):
    def build(self) -> None:
        self.photographs, self.load = {}, {}
        for role, tip in _ROLES.items():
            self.photographs[role] = widgets.node_selector(VOLUMES, tip, partial(self._choose, role), "Choose one")
            self.load[role] = browse_button("Load…", f"Load the {role} photograph.", _ask, partial(self._load, role))
            self.form.addRow(f"{role.capitalize()} photograph:", widgets.row(self.photographs[role], self.load[role]))
        self.phantom = widgets.button(
            "Try it on a generated pair", "Make two photographs whose true map is known.", self._generate
        )
        self.form.addRow(self.phantom)
        self.method = widgets.combo_box(f"{_METHOD.help}.", lambda row: self.select(method=_METHOD.choices[row]))
        self.method.addItems(list(_METHOD.choices))
        self.form.addRow("Method:", self.method)

        self.lines, self.browse, self._rows = {}, {}, {}
        for name, tip in _MODELS.items():
            choose = partial(self._choose, name)
            self.lines[name] = widgets.line(tip, choose, "none: needs no download")
            self.browse[name] = browse_button("Choose…", f"Choose the {name}.", partial(self._ask_for, name), choose)
            self._rows[name] = widgets.label(f"{name.capitalize()}:"), widgets.row(self.lines[name], self.browse[name])
            self.form.addRow(*self._rows[name])
        self.lines["out"], self.choose_out, self.overwrite = add_result_folder(
            self.form, "Gets the transform in pixels, the warped photograph, a mosaic and the matches.", self.select
        )
        self.lines["out"].placeholderText = "optional"

    def refresh(self) -> None:
        selection = self.logic.selection
        for role, selector in self.photographs.items():
            widgets.show_node(selector, getattr(selection, role))
        self.phantom.visible = selection.fixed is None or selection.moving is None
        self.method.currentIndex = self.method.findText(selection.method)
        for name, is_used in ("model", selection.method != "gaussian"), ("matcher", selection.method == "eyeliner"):
            for widget in self._rows[name]:
                widget.visible = is_used or bool(getattr(selection, name))
        self.lines["model"].placeholderText = (
            DEFAULT_FEATURES if selection.method == "retinaregnet" else "the shipped one"
        )
        for name, line in self.lines.items():
            widgets.show_text(line, getattr(selection, name))
        self.overwrite.checked = selection.overwrite

    def _choose(self, name: str, value: object) -> None:
        self.select(**{name: value})

    def _ask_for(self, name: str, caption: str) -> str:
        is_folder = name == "matcher" or self.logic.selection.method == "retinaregnet"
        return ask_for_folder(caption) if is_folder else ask_for_file(caption)

    def _load(self, role: str, path: str) -> None:
        def load() -> None:
            self.logic.load_photograph(path, role)
            _show_one_view()

        with slicer.util.WaitCursor():
            self.attempt(load)

    def _generate(self) -> None:
        self.attempt(lambda: self.logic.start_phantom().when_done(lambda run: _show_one_view() if run.result else None))


def _ask(caption: str) -> str:
    return ask_for_file(caption, _FILES)


def _show_one_view() -> None:
    """The other views would show a photograph edge on."""
    if (layouts := slicer.app.layoutManager()) is not None:
        layouts.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView)
