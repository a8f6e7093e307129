"""results.json: what each experiment was last asked to cover, and every run so far."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from paper_experiments import EXPERIMENTS, Row
from paper_measure import Scores

from gaussiandir import InputError, Settings, __version__
from gaussiandir.io.atomic import whole_file

_FORMAT_VERSION = 1


class Run(NamedTuple):
    case: str
    settings: Settings
    pruned: float

    @property
    def key(self) -> str:
        """Experiments share a run if all its settings are the same, and a changed preset makes it a new one."""
        digest = hashlib.sha256(json.dumps([__version__, asdict(self.settings)]).encode()).hexdigest()[:16]
        return f"{self.case}, seed {self.settings.seed}, pruned {self.pruned:g}, {digest}"


class Outcome(NamedTuple):
    row: str
    case: str
    seed: int
    scores: Scores


@dataclass(frozen=True)
class Coverage:
    """What one experiment runs on."""

    preset: str
    changes: dict[str, Any]
    cases: list[str]
    seeds: list[int]

    def runs(self, rows: list[Row], case: str) -> Iterator[tuple[Row, Run]]:
        preset = Settings.from_preset(self.preset).updated(self.changes)
        for seed in self.seeds:
            for row in rows:
                yield row, Run(case, preset.updated(row.changes | {"seed": seed}), row.pruned)


class Results:
    def __init__(self, file: Path, data: Path) -> None:
        self._file, self._data = file, str(data)
        self.coverage: dict[str, Coverage] = {}
        self.before: dict[str, Scores] = {}
        self.runs: dict[str, Scores] = {}
        if file.exists():
            self._load()

    def _load(self) -> None:
        try:
            stored = json.loads(self._file.read_text("utf-8"))
            version, data = stored["format_version"], stored["data"]
            self.before, self.runs = stored["before"], stored["runs"]
            self.coverage = {name: Coverage(**each) for name, each in stored["coverage"].items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{self._file} is damaged, or not this command's. Choose another --out.") from error
        if (version, data) != (_FORMAT_VERSION, self._data):
            raise InputError(f"{self._file} holds results in format {version} for {data}. Choose another --out.")

    def save(self) -> None:
        stored = {
            "format_version": _FORMAT_VERSION,
            "data": self._data,
            "coverage": {name: asdict(each) for name, each in self.coverage.items()},
            "before": self.before,
            "runs": self.runs,
        }
        with whole_file(self._file, overwrite=True) as file:
            file.write_text(json.dumps(stored, indent=1) + "\n", "utf-8")

    def finished(self) -> dict[str, list[Outcome]]:
        """Each experiment's outcomes, from only the cases that it has done whole, so that its rows compare."""
        found: dict[str, list[Outcome]] = {}
        for name in filter(self.coverage.__contains__, EXPERIMENTS):
            for case in self.coverage[name].cases:
                runs = list(self.coverage[name].runs(EXPERIMENTS[name].rows, case))
                if all(run.key in self.runs for _, run in runs):
                    outcomes = [Outcome(row.label, case, run.settings.seed, self.runs[run.key]) for row, run in runs]
                    found.setdefault(name, []).extend(outcomes)
        return found


def grouped(name: str, outcomes: list[Outcome]) -> dict[str, list[Scores]]:
    """The runs behind each line of an experiment's table."""
    varied, groups = EXPERIMENTS[name].varied, {}
    for each in outcomes:
        groups.setdefault({"case": each.case, "seed": str(each.seed)}.get(varied, each.row), []).append(each.scores)
    return groups


def means(runs: list[Scores]) -> Scores:
    columns = dict.fromkeys(column for scores in runs for column in scores)
    values = {column: [scores[column] for scores in runs if column in scores] for column in columns}
    return {column: sum(each) / len(each) for column, each in values.items()}
