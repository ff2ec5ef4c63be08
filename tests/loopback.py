"""A real Dask scheduler and one-core workers, as processes that listen on loopback only."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from distributed import Client

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
PATIENCE = 120


@dataclass
class Cluster:
    address: str
    client: Client
    workers: list[subprocess.Popen]


@contextmanager
def _dask(*arguments):
    with subprocess.Popen(
        [sys.executable, "-m", "dask", *arguments, *LOOPBACK], stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def loopback_cluster(workers):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        file = Path(folder, "scheduler.json")
        scheduler = stack.enter_context(_dask("scheduler", "--port", "0", "--scheduler-file", file))
        options = ["--scheduler-file", file, "--nthreads", "1", "--no-nanny", "--local-directory", folder]
        options += ["--memory-limit", "0"]  # The default share is small on a machine with many cores.
        started = [stack.enter_context(_dask("worker", *options)) for _ in range(workers)]
        deadline = time.monotonic() + PATIENCE
        while not (file.exists() and file.read_text().endswith("}")):
            assert scheduler.poll() is None and time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.05)
        address = json.loads(file.read_text())["address"]
        client = stack.enter_context(Client(address, timeout=PATIENCE, set_as_default=False))
        client.wait_for_workers(workers, timeout=PATIENCE)
        yield Cluster(address, client, started)
