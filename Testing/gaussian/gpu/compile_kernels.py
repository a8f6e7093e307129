"""Compile every kernel for an architecture, such as 80 or 90, without one. Prints a line of JSON for each.

The backend makes its own calls, so the arguments' types are those of a real run; only the launches are left out.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import numpy as np
import triton
from triton.backends.compiler import GPUTarget

from gaussiandir.gaussian.backends.gpu.backend import TritonBackend
from gaussiandir.gaussian.backends.gpu.device import Device
from gaussiandir.gaussian.backends.self_check import trial
from gaussiandir.geometry.transform import Transform
from gaussiandir.settings import Settings


def use_every_kernel(problem):
    backend, image = TritonBackend(Device("cpu")), problem.image
    centres, count = problem.gaussians.centres, problem.steps.neighbours.shape[1]
    backend.descend(problem.objective, problem.state, problem.steps)
    backend.nearest(centres, centres, count)
    backend.blend(problem.gaussians, count, centres, np.ones((16, 3)))
    backend.coarsened(image, 2.5)
    backend.warped(image, image.grid, Transform.linear(np.eye(4), image.grid), 0)
    backend.draw_samples(image, problem.region, 6.0, 20, np.random.default_rng(0))


def resources(compiled):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return {name.lower(): int(re.search(rf"{name}:(\d+)", usage)[1]) for name in ("REG", "STACK")}


def main(architecture):
    kernels, run = {}, triton.JITFunction.run

    def compile_only(function, *arguments, warmup, **options):
        compiled = run(function, *arguments, warmup=True, **options)
        kernels[compiled.hash] = compiled

    triton.JITFunction.run = compile_only
    gpu = GPUTarget("cuda", architecture, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: gpu)
    )
    use_every_kernel(trial(Settings(similarity="ncc")))
    use_every_kernel(trial(Settings(), shape=(1, 16, 32)))
    for compiled in kernels.values():
        target = re.search(r"\.target (sm_\d+)", compiled.asm["ptx"])[1]
        float_atomics = bool(re.search(r"\b(atom|red)\.\S*f(32|64)", compiled.asm["ptx"]))
        entry = {"name": compiled.name, "target": target, "shared": compiled.metadata.shared, **resources(compiled)}
        print(json.dumps(entry | {"float_atomics": float_atomics}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
