"""Draw Resources/Icons/GaussianDIR.png: a grid that one Gaussian control point bends."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyBboxPatch

PIXELS = 128
CENTRE, PUSH, WIDTH = np.array([0.42, 0.42]), np.array([0.13, 0.13]), 0.22
NAVY, SKY, AMBER = "#14304f", "#8fd0f5", "#ffb02e"


def bent(points: np.ndarray) -> np.ndarray:
    return points + PUSH * np.exp(-((points - CENTRE) ** 2).sum(axis=1, keepdims=True) / (2 * WIDTH**2))


def draw() -> Figure:
    figure = Figure(figsize=(1, 1), dpi=PIXELS)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(0, 1))
    axes.set_axis_off()
    tile = axes.add_patch(FancyBboxPatch((0.18, 0.18), 0.64, 0.64, boxstyle="round,pad=0.16", color=NAVY, linewidth=0))
    for across in np.linspace(0.14, 0.86, 4):
        line = np.column_stack([np.linspace(-0.1, 1.1, 100), np.full(100, across)])
        for points in (line, line[:, ::-1]):
            axes.plot(*bent(points).T, color=SKY, linewidth=2)[0].set_clip_path(tile)
    for radius, opacity in ((0.22, 0.25), (0.165, 0.45), (0.11, 1)):
        axes.add_patch(Circle(CENTRE + PUSH, radius, color=AMBER, alpha=opacity, linewidth=0, zorder=3))
    return figure


if __name__ == "__main__":
    target = Path(__file__).resolve().parents[1] / "Resources" / "Icons" / "GaussianDIR.png"
    draw().savefig(target, transparent=True, metadata={"Software": None})
