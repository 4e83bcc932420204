"""Work that must stay on one thread, and spreading such work over the cores."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Limit:
    """The libraries' thread counts are global, so the first thread to arrive notes them for all that follow."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.torch_threads = 1
        self.blas = ExitStack()

    def enter(self) -> None:
        with self.lock:
            if self.users == 0:
                # A thread keeps the count that it started with, so only a new one shows the present setting.
                with ThreadPoolExecutor(1) as pool:
                    self.torch_threads = pool.submit(torch.get_num_threads).result()
                self.blas.enter_context(threadpool_limits(1, "blas"))
            self.users += 1
            # A thread's first use of torch takes over the global count, which would undo the limit if it came later.
            torch.get_num_threads()
            torch.set_num_threads(1)

    def leave(self) -> None:
        with self.lock:
            self.users -= 1
            torch.set_num_threads(self.torch_threads)
            if self.users == 0:
                self.blas.close()


_LIMIT = _Limit()
_THIS_THREAD = threading.local()


@contextmanager
def one_thread() -> Iterator[int]:
    """Keep torch and BLAS to the calling thread, so that sums come out the same on any number of cores.

    Yields the number of cores that the caller may still use by itself: 1 if it is already one worker among several.
    """
    if vars(_THIS_THREAD).get("limited"):
        yield 1
        return
    _LIMIT.enter()
    _THIS_THREAD.limited = True
    try:
        yield _LIMIT.torch_threads
    finally:
        _THIS_THREAD.limited = False
        _LIMIT.leave()


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item], cores: int) -> Iterator[Result]:
    """The results of `work` in the order of `items`, each computed on one thread."""

    def alone(item: Item) -> Result:
        with one_thread():
            return work(item)

    if cores == 1 or len(items) < 2:
        yield from map(alone, items)
        return
    pool = ThreadPoolExecutor(cores)
    try:
        yield from pool.map(alone, items)
    finally:
        pool.shutdown(cancel_futures=True)
