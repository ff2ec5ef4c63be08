"""Connecting to a Dask scheduler."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from ..errors import InputError


@contextmanager
def connect(address: str) -> Iterator[Executor]:
    """An executor on the cluster whose scheduler is at `address`, such as `tcp://node1:8786`."""
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise InputError("A cluster needs Dask: pip install 'cladeflow[cluster]'.") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Give the one that `dask scheduler` prints."
        ) from None
    with client:
        yield client.get_executor()
