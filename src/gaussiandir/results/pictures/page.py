"""One self-contained HTML page, from a template that extends templates/base.html."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

from gaussiandir.errors import worded
from gaussiandir.version import __version__


def write_page(template: str, path: Path, **values: Any) -> None:
    """Every value is escaped. A template shows a figure as `<img src="{{ figure | embedded }}">`."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(embedded=_embedded, number=_number, with_flags=_with_flags)
    page = environment.get_template(template).render(version=__version__, **values)
    path.write_text(page, encoding="utf-8", errors="replace")


def _embedded(figure: Figure) -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()


def _with_flags(message: str) -> str:
    """A page outlives the front end that made it, so it names options as the manual does."""
    return worded(message, lambda mention: mention.after("--" + mention.name.replace("_", "-")))


def _number(value: float | None, form: str = ".2f") -> str:
    return "—" if value is None else format(value, form).replace("-", "−")
