"""The examples in the package's docstrings.

`--doctest-modules` would import every module, and some need Slicer or a GPU. So the source is searched for prompts, and
each prompt has to run.
"""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest
from slicer_runtime import boot, why_unavailable

SOURCE = Path(__file__).parents[1] / "src"
PROMPTS = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): len(prompts)
    for path in sorted(SOURCE.rglob("*.py"))
    if (prompts := re.findall(r'^\s*(?:r?""")?>>> ', path.read_text("utf-8"), re.MULTILINE))
}


@pytest.mark.parametrize("module", PROMPTS)
def test_the_examples_hold(module):
    if module.startswith("gaussiandir.scene"):
        if reason := why_unavailable():
            pytest.skip(reason)
        boot()
    outcome = doctest.testmod(import_module(module), verbose=False)
    assert (outcome.failed, outcome.attempted) == (0, PROMPTS[module])
