"""Where a cube's blocks are computed: on local threads, or on a Dask cluster."""

import ctypes
from collections.abc import Iterator, Mapping, Sized
from contextlib import ExitStack, contextmanager, suppress

import dask
import torch
from dask.callbacks import Callback
from tqdm import tqdm

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.cubes.stored import Compute

CONNECTION_SECONDS = 20


class _Progress(Callback):
    def _start_state(self, graph: object, state: Mapping[str, Sized]) -> None:
        total = sum(len(state[key]) for key in ("ready", "waiting", "running"))
        self.bar = tqdm(total=total, desc="Filling", unit="task", delay=2, leave=False)

    def _posttask(self, *_: object) -> None:
        self.bar.update()

    def _finish(self, *_: object) -> None:
        self.bar.close()


def _release_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread, so each stage would add to the last one's memory."""
    # Other C libraries lack the function.
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def running(scheduler: str | None) -> Iterator[Compute]:
    """Yields a function that computes a lazy object."""
    if scheduler is None:
        cores = torch.get_num_threads()

        def compute_here(lazy: object) -> object:
            _release_freed_memory()
            return dask.compute(lazy, scheduler="threads", num_workers=cores)[0]

        with _Progress():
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

        def compute(lazy: object) -> object:
            future = client.compute(lazy)
            progress(future)
            return future.result()

        yield compute
