"""The results as one figure, with a panel for each experiment."""

from io import BytesIO
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter
from paper_experiments import EXPERIMENTS
from paper_measure import CPU_TIME, DICE, ELAPSED_TIME, ERROR, ROUNDED, Scores
from paper_results import Outcome, Results, grouped, means
from PIL import Image

_COLOURS = {ERROR: "#0072b2", ROUNDED: "#e69f00", DICE: "#0072b2"}
_ACROSS = 4


def _curves(axes: Axes, name: str, lines: dict[str, Scores], measures: list[str]) -> None:
    """For experiments that vary a number."""
    first = next(iter(lines.values()))
    along = (CPU_TIME if CPU_TIME in first else ELAPSED_TIME) if name == "steps" else EXPERIMENTS[name].varied
    places = [scores[along] if name == "steps" else float(label) for label, scores in lines.items()]
    for measure in measures:
        axes.plot(places, [scores[measure] for scores in lines.values()], "o-", color=_COLOURS[measure], label=measure)
    axes.set(xlabel=along, ylabel=measures[0])
    if name == "steps":
        axes.set_xscale("log", base=2)
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        axes.margins(0.15)
        for place, (label, scores) in zip(places, lines.items(), strict=True):
            axes.annotate(label, (place, scores[measures[0]]), (3, 5), textcoords="offset points", fontsize=8)


def _bars(axes: Axes, name: str, lines: dict[str, Scores], measures: list[str]) -> None:
    """For experiments that compare named things."""
    height, few = 0.8 / len(measures), len(lines) <= 15
    for number, measure in enumerate(measures):
        places = [line + (number + 0.5) * height - 0.4 for line in range(len(lines))]
        values = [scores.get(measure, 0) for scores in lines.values()]
        bars = axes.barh(places, values, height, color=_COLOURS.get(measure, "#777777"), label=measure)
        if few:
            axes.bar_label(bars, fmt="{:,.0f}" if measure == "parameters" else "{:.2f}", padding=2, fontsize=8)
    labels = [label.replace(", ", ",\n") for label in lines] if few else []
    axes.set_yticks(range(len(labels)), labels, fontsize=9)
    axes.set(xlabel=measures[0], ylabel=EXPERIMENTS[name].varied)
    axes.margins(x=0.25)
    axes.invert_yaxis()


def _title(title: str, outcomes: list[Outcome], results: Results, name: str) -> str:
    counts = {"case": len({each.case for each in outcomes}), "seed": len({each.seed for each in outcomes})}
    scope = [f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items()]
    if name != "steps" and (steps := results.coverage[name].changes.get("steps")):
        scope.append(f"{steps} steps")
    return f"{title}\n{', '.join(scope)}"


def draw(results: Results, path: Path) -> None:
    finished = results.finished()
    panels = [(name, EXPERIMENTS[name].title) for name in finished] + [("variants", "Size")] * ("variants" in finished)
    across = min(len(panels), _ACROSS)
    down = -(-len(panels) // across)
    figure, legend = Figure(figsize=(3.7 * across, 3.3 * down + 0.3), layout="constrained"), {}
    for number, (name, title) in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, number)
        lines = {label: means(runs) for label, runs in grouped(name, finished[name]).items()}
        measures = [each for each in (ERROR, ROUNDED) if all(each in scores for scores in lines.values())] or [DICE]
        plot = _curves if name in ("steps", "neighbours", "pruning") else _bars
        plot(axes, name, lines, ["parameters"] if title == "Size" else measures)
        axes.set_title(_title(title, finished[name], results, name), fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        legend = legend or dict(zip(measures, axes.get_legend_handles_labels()[0], strict=True))
    if len(legend) > 1:
        figure.legend(legend.values(), ["unrounded", "rounded as published"], loc="outside lower center", ncols=2)
    figure.savefig(drawn := BytesIO(), format="png", dpi=90)
    # A palette makes the file small enough for the manual.
    Image.open(drawn).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(path, optimize=True)
