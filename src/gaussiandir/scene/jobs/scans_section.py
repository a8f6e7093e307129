"""Two exported folders, their series, and registering them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.results.report import ROLES
from gaussiandir.scene.jobs.job import Outcome
from gaussiandir.scene.jobs.logic import WorkflowsLogic
from gaussiandir.scene.jobs.report_section import show_over
from gaussiandir.scene.jobs.section import JobSection, require
from gaussiandir.scene.panel.path_fields import ask_for_file, ask_for_folder
from gaussiandir.scene.run import Run
from gaussiandir.scene.scene_result import SceneResult


class ScansSection(JobSection[WorkflowsLogic]):
    def build(self) -> None:
        self.make_collapsible("DICOM scans", collapsed=False)
        for role in ROLES:
            folder = self.path(f"{role}_folder", f"The {role} scan's folder, as exported.", "Folder…", ask_for_folder)
            self.add_row(f"{role.capitalize()} folder", folder)
        button = "List the series", "Look through both folders, at any depth."
        self.add_button("listing", button, self._check_folders, self._list, self._listed)
        for role in ROLES:
            menu = self.menu(f"{role}_series", f"The {role} scan.", partial(self._series, role))
            self.add_row(f"{role.capitalize()} series", menu)
        self.add_preset("", with_purpose=True)
        tip = "Another system's registration of these two series, to use in place of ours."
        self.add_row("REG file", self.path("reg", tip, "File…", ask_for_file, "optional: another system's"))
        button = "Register", "Move or deform the moving scan to match the fixed one, and load both."
        self.add_button("registration", button, self._scans, self._register, self._registered)
        button = "Load both scans", "Load them, to place landmarks or to see what the REG file carries."
        self.add_button("loading", button, self._scans, lambda: self.logic.start_loading(*self._scans()), self._loaded)

    def refresh(self) -> None:
        super().refresh()
        has_reg = bool(self.choices.reg.strip())
        self.buttons["registration"].widget.visible, self.buttons["loading"].widget.visible = not has_reg, has_reg

    def about(self) -> object:
        return self.choices.fixed_folder, self.choices.moving_folder

    def select(self, **changes: Any) -> None:
        """Another folder drops its series, which would otherwise be used unseen."""
        super().select(**{f"{role}_series": "" for role in ROLES if f"{role}_folder" in changes} | changes)

    def browsed(self, name: str, path: str) -> None:
        super().browsed(name, path)
        if name != "reg":
            self.buttons["listing"].register.click()

    def _series(self, role: str) -> Mapping[str, str]:
        choices = self.choices
        return dict(choices.series.get(getattr(choices, f"{role}_folder"), ()))

    def _check_folders(self) -> None:
        require(fixed_folder=self.choices.fixed_folder, moving_folder=self.choices.moving_folder)

    def _scans(self) -> tuple[str, str]:
        fixed, moving = self.choices.fixed_series, self.choices.moving_series
        require(fixed_series=fixed, moving_series=moving)
        if fixed == moving:
            raise InputError("The fixed and the moving series are the same. Choose two different series.")
        return fixed, moving

    def _list(self) -> Run[Outcome]:
        return self.logic.start_listing(self.choices.fixed_folder, self.choices.moving_folder)

    def _listed(self, outcome: Outcome) -> None:
        choices, changes, problems = vars(self.choices), dict[str, Any](series={}), []
        for role in ROLES:
            found, chosen = outcome.report[role], choices[f"{role}_series"]
            usable = {each["source"]: _described(each) for each in found if not each["problem"]}
            problems += [f"{_described(each)} cannot be used. {each['problem']}" for each in found if each["problem"]]
            problems += [f"The {role} folder holds no DICOM scan. Choose another."] * (not found)
            changes["series"][choices[f"{role}_folder"]] = usable
            changes[f"{role}_series"] = next(iter(usable)) if len(usable) == 1 else chosen * (chosen in usable)
        self.select(**changes)
        self.say([], outcome.report | {"warnings": list(dict.fromkeys(problems))})

    def _register(self) -> Run[SceneResult]:
        return self.logic.start(*self._scans(), **self.chosen_settings(""))

    def _registered(self, result: SceneResult) -> None:
        show_over(self.logic, result.fixed)
        self.logic.displays.compare("overlay")

    def _loaded(self, outcome: Outcome) -> None:
        show_over(self.logic, *outcome.nodes.values())
        self.say([], outcome.report)


def _described(series: Mapping[str, Any]) -> str:
    facts = series["modality"], series["description"], series["date"], f"{series['files']} files"
    return f"#{series['number']} {', '.join(filter(None, facts))}"
