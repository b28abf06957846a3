"""Dask itself: its import, and the cluster that a command runs on."""

import importlib
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from .._core.checks import whole_number

_CONNECT_SECONDS = 10


def require(module: str = "dask") -> Any:
    """One of Dask's modules, or an error that names the extra."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ValueError(
            "A folder, a glob or a cluster needs Dask, which is not installed. "
            "Install fdro_cvx with the extra [dask], or run: pip install 'dask[array,dataframe,distributed]'."
        ) from None


def local_cluster(workers: int, **options: Any) -> Any:
    """Worker processes of one thread each, which listen on loopback only."""
    return require("distributed").LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        # Without a dashboard the scheduler still serves health checks, by default on every interface.
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        worker_dashboard_address=None,
        # A task's error is raised in the client. What workers log besides is noise, such as a lost last heartbeat.
        **{"silence_logs": logging.CRITICAL, **options},
    )


@contextmanager
def connected(scheduler: str | None, workers: int | None) -> Iterator[None]:
    """Make a client active: of the scheduler at an address, or of local workers. With neither, do nothing."""
    if scheduler is not None and workers is not None:
        raise ValueError("Give --scheduler to use a running cluster or --workers to start one, but not both.")
    with ExitStack() as stack:
        if workers is not None:
            cluster = stack.enter_context(local_cluster(whole_number(workers, "--workers", least=1)))
            stack.enter_context(require("distributed").Client(cluster))
        elif scheduler is not None:
            client = require("distributed").Client
            try:
                stack.enter_context(client(scheduler, timeout=_CONNECT_SECONDS))
            except (OSError, ValueError) as error:
                raise ValueError(
                    f"No Dask scheduler answers at {scheduler!r} ({error}). Give its address as tcp://HOST:PORT, "
                    "or start local workers with --workers N."
                ) from None
        yield
