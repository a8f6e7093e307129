"""The manual's examples, found by what they hold and on whichever page."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def whole_manual():
    return "\n".join(page.read_text(encoding="utf-8") for page in sorted(DOCS.glob("*.md")))


def example(language, *texts):
    """The first block of that language that holds all these texts."""
    blocks = re.findall(rf"```{language}\n(.*?)```", whole_manual(), re.DOTALL)
    found = [block for block in blocks if all(text in block for text in texts)]
    assert found, f"The manual has no {language} example with {texts}."
    return found[0]
