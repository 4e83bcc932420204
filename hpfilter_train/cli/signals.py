"""Makes SIGTERM unwind the stack, so that half-written files are removed and the exit code is not 0."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

# The exit codes that a shell gives a process which these signals end.
INTERRUPTED = 128 + signal.SIGINT.value
TERMINATED = 128 + signal.SIGTERM.value


@contextmanager
def terminating() -> Iterator[None]:
    def leave(*_: object) -> None:
        raise SystemExit(TERMINATED)

    previous = signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
