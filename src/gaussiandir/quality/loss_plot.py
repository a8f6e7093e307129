"""The picture of a training's progress."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

_TITLE = "GaussianDIR training losses"
_PIXELS = (990).to_bytes(4) + (374).to_bytes(4)


def is_loss_plot(start: bytes) -> bool:
    """From a file's first bytes. Those of 4201bb5 have no title, and are known by their size."""
    return _TITLE.encode() in start or (start[16:24] == _PIXELS and b"Software\0Matplotlib" in start)


def draw_losses(history: Sequence[Mapping[str, float]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    losses, errors = figure.subplots(1, 2)
    steps = [entry["step"] for entry in history]
    losses.plot(steps[1:], [entry["loss"] for entry in history[1:]], ".-", label="training")
    losses.plot(steps, [entry["validation_loss"] for entry in history], ".-", label="validation")
    losses.set(xlabel="Step", ylabel="Loss")
    losses.legend()
    errors.plot(steps, [100 * entry["error_left"] for entry in history], ".-", color="C1")
    errors.set(xlabel="Step", ylabel="Error left of known warps (%)", ylim=(0, None))
    figure.savefig(path, dpi=110, metadata={"Title": _TITLE})
