"""The results as Markdown, each table with the cases and seeds behind it."""

from paper_experiments import EXPERIMENTS
from paper_measure import CPU_TIME, DICE, ELAPSED_TIME, FOLDED, SPREAD, Scores
from paper_results import Coverage, Outcome, Results, grouped, means

_FORMATS = {
    FOLDED: ".4f",
    "Gaussians": ",.0f",
    "parameters": ",.0f",
    CPU_TIME: ".2f",
    ELAPSED_TIME: ".2f",
    SPREAD: ".2f",
}
_METHOD = (
    f"Figures are means over the cases and seeds named. Times are for the fit alone: `{CPU_TIME}` is process CPU time "
    "on one thread. Rounding moves each landmark by whole voxels of the scanner, as published figures do, and the SD "
    f"is of the rounded errors where there are any. {DICE} is the mean over the labels."
)


def _table(heading: str, lines: dict[str, Scores]) -> str:
    columns = list(means(list(reversed(lines.values()))))
    text = [[heading, *columns], ["---"] * (len(columns) + 1)]
    for label, scores in lines.items():
        text.append([label, *(format(scores[c], _FORMATS.get(c, ".3f")) if c in scores else "" for c in columns)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in text)


def _scope(coverage: Coverage, cases: list[str]) -> str:
    changes = "".join(f", {name} = {value}" for name, value in coverage.changes.items())
    unfinished = ", ".join(case for case in coverage.cases if case not in cases)
    scope = f"`{coverage.preset}`{changes}. Cases: {', '.join(cases)}. Seeds: {', '.join(map(str, coverage.seeds))}."
    return scope + (f" Not finished, so left out: {unfinished}." if unfinished else "")


def _section(name: str, outcomes: list[Outcome], results: Results) -> str:
    experiment, cases = EXPERIMENTS[name], list(dict.fromkeys(each.case for each in outcomes))
    lines = {label: means(runs) for label, runs in grouped(name, outcomes).items()}
    if name == "preset":
        before = means([results.before[case] for case in cases])
        lines = {"mean before": before, **lines, "mean": means([each.scores for each in outcomes])}
    return f"## {experiment.title}\n\n{_scope(results.coverage[name], cases)}\n\n{_table(experiment.varied, lines)}"


def tables(results: Results) -> str:
    sections = [_section(name, outcomes, results) for name, outcomes in results.finished().items()]
    return "\n\n".join(["# The paper's experiments", _METHOD, *sections]) + "\n"
