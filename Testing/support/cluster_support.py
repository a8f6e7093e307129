"""A user's own Dask cluster, started by the test on loopback."""

import logging
import os
import subprocess
import sys
from contextlib import contextmanager

import psutil
from distributed import LocalCluster


def users_cluster(count, **options):
    """A real scheduler, whose workers share this process and have four threads each."""
    return LocalCluster(
        n_workers=count,
        threads_per_worker=4,
        processes=False,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=psutil.virtual_memory().total // 2,
        silence_logs=logging.CRITICAL,
        **{"protocol": "tcp"} | options,
    )


class TwoMachines:
    """`disk` leads to `here` in this process, and to `there` in the worker's: to each one's working folder."""

    def __init__(self, folder):
        self.here, self.there, self.disk = (folder / name for name in ("here/disk", "there/disk", "disk"))
        for place in (self.here, self.there):
            place.parent.mkdir()
        self.disk.symlink_to("/proc/self/cwd/disk")

    @contextmanager
    def running(self):
        before = os.getcwd()  # noqa: PTH109
        with users_cluster(0) as cluster:
            self.address = cluster.scheduler_address
            command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address, "--no-nanny", "--nthreads=1"]
            command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            command += ["--local-directory", self.there.with_name("dask")]
            with subprocess.Popen(command, cwd=self.there.parent, stderr=subprocess.DEVNULL) as worker:
                try:
                    os.chdir(self.here.parent)
                    yield self
                finally:
                    os.chdir(before)
                    worker.kill()
