import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gaussiandir

PACKAGE = Path(gaussiandir.__file__).parent


def compiled_for(architecture):
    # In a process of its own, because one that interprets kernels cannot compile them.
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("compile_kernels.py"), architecture],
        env=os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "triton" not in done.stderr.lower()  # users would see its warnings too
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.slow
def test_every_kernel_compiles_for_ampere_and_hopper():
    pytest.importorskip("torch")
    pytest.importorskip("triton")
    sources = "".join(path.read_text("utf-8") for path in (PACKAGE / "gaussian/backends/gpu").glob("*.py"))
    names = re.findall(r"^@kernel\ndef (\w+)", sources, re.MULTILINE)
    with ThreadPoolExecutor() as pool:
        kernels = [kernel for found in pool.map(compiled_for, ("80", "90")) for kernel in found]
    # Only the step has a second form, for global correlation: no size or setting of an image costs a compilation.
    expected = [(name, target) for name in [*names, "visit_bundles"] for target in ("sm_80", "sm_90")]
    assert sorted((kernel["name"], kernel["target"]) for kernel in kernels) == sorted(expected)
    for kernel in kernels:
        assert kernel["stack"] == 0, f"{kernel['name']} spills registers"
        assert kernel["shared"] <= 48 * 1024
        assert not kernel["float_atomics"], f"{kernel['name']} would not repeat itself"
