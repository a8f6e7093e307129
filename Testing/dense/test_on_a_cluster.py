import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
import SimpleITK as sitk
from dense_support import BentPair
from distributed import LocalCluster

import gaussiandir


@pytest.mark.slow
def test_two_worker_processes_give_the_same_field_though_one_is_killed(tmp_path):
    pair, options = BentPair((24, 32, 190)), {"prealign": "none", "tile": 32}
    with ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None))
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--no-nanny"]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--nthreads", "1", "--local-directory", tmp_path / "dask"]
        workers = [stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)) for _ in range(2)]
        for worker in workers:
            stack.callback(worker.kill)
        expected = gaussiandir.register_dense(pair.fixed, pair.moving, **options)
        cluster.wait_for_workers(2, timeout=120)

        def kill_midway(fraction, stage):
            if stage.startswith("Running the network") and fraction > 0.2:
                workers[0].kill()

        address = cluster.scheduler_address
        result = gaussiandir.register_dense(
            pair.fixed, pair.moving, tmp_path / "out", scheduler=address, progress=kill_midway, **options
        )
        assert [worker.poll() is None for worker in workers] == [False, True]
    fields = (sitk.GetArrayFromImage(each.displacement_field()) for each in (result, expected))
    np.testing.assert_allclose(*fields, atol=1e-3 * pair.grid.spacing.min())
