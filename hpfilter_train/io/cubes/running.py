"""Where a cube's blocks are computed: on local threads, or on a Dask cluster."""

import ctypes
import importlib
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dask
import torch
from tqdm import tqdm
from tqdm.dask import TqdmCallback

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.cubes.stored import Compute

CONNECTION_SECONDS = 20
_ON_WORKERS = "hpfilter_train.io.cubes.block_job"


def release_freed_memory() -> None:
    """glibc keeps what each thread has freed for that thread, which adds up to several blocks' worth."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def compute_here(lazy: object) -> object:
    release_freed_memory()
    return dask.compute(lazy, scheduler="threads", num_workers=torch.get_num_threads())[0]


@contextmanager
def running(scheduler: str | None) -> Iterator[Compute]:
    """Yields a function that computes a lazy object."""
    if scheduler is None:
        with TqdmCallback(tqdm_class=tqdm, desc="Filling", unit="task", delay=2, leave=False, disable=None):
            yield compute_here
        return
    from distributed import Client, progress

    with ExitStack() as stack:
        try:
            client = stack.enter_context(Client(scheduler, timeout=CONNECTION_SECONDS))
            client.wait_for_workers(1, timeout=CONNECTION_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask cluster with workers answers at {scheduler}: {error}. Check the address, or leave out "
                f"{spelled('scheduler')}."
            ) from error
        try:
            # A task that cannot be unpickled would wait for ever.
            for run in (client.run, client.run_on_scheduler):
                run(importlib.import_module, _ON_WORKERS)
        except ImportError as error:
            raise InputError(
                f"The cluster at {scheduler} lacks a package: {error}. Install this one, with its geo extra, for the "
                "scheduler and every worker."
            ) from error

        def compute(lazy: object) -> object:
            future = client.compute(lazy)
            if sys.stdout.isatty():
                progress(future)
            return future.result()

        yield compute
