"""A real Dask scheduler and its workers, on loopback, which cannot open our tests or data."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from rollscope.files import DEMO_FOLDER
from tests.faults.processes import processes_in, wait_for

# Even with no dashboard, Dask serves HTTP, and by default on every interface.
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, folder, hidden):
        self.folder, self._stack = folder, ExitStack()
        hidden = (Path(__file__).parents[1] / "faults", DEMO_FOLDER, *hidden)
        self._environment = os.environ | {
            "PYTHONPATH": str(Path(__file__).with_name("site")),
            "HIDDEN_FOLDERS": os.pathsep.join(map(str, hidden)),
            "DASK_TEMPORARY_DIRECTORY": str(folder),
            "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]",
            "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
            "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
        }
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        self.address = wait_for(lambda: self._address_in(file))

    def add_worker(self, *options, first_on_path=None):
        return self._start("worker", self.address, "--nthreads", "1", *options, first_on_path=first_on_path)

    def close(self):
        for process in processes_in(self.folder):
            with suppress(psutil.Error):
                process.kill()
        self._stack.close()

    def _start(self, role, *options, first_on_path=None):
        environment = dict(self._environment)
        if first_on_path is not None:
            environment["PYTHONPATH"] = os.pathsep.join([str(first_on_path), environment["PYTHONPATH"]])
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *map(str, options), *_LOOPBACK]
        return self._stack.enter_context(subprocess.Popen(command, cwd=self.folder, env=environment))

    def _address_in(self, file):
        assert self.scheduler.poll() is None
        with suppress(OSError, ValueError):
            return json.loads(file.read_text())["address"]


@contextmanager
def loopback_cluster(folder, hidden=()):
    cluster = Cluster(folder, hidden)
    try:
        yield cluster
    finally:
        cluster.close()
