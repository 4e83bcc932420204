"""Makes a folder one run's own, without harm to what is in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hpfilter_train.errors import InputError
from hpfilter_train.training.records import holds_run

# The operating system holds the lock, so it ends with its process however that ends. The file alone locks nothing.
LOCK = ".run.lock"
# A run that stopped before its first checkpoint has written only these, and may be started again.
_FIRST_FILES = ("run.json", "config.yaml", "guard/step*_rank*.pt", "fit-profile*.txt")
_RESULTS = (
    "checkpoints/best.ckpt",
    "checkpoints/last.ckpt",
    "history.csv",
    "metrics.json",
    "plots/reconstruction*.png",
)


def require_free(folder: Path) -> None:
    """Refuse a folder in which a new run would replace a file."""
    ours = holds_run(folder)
    patterns = _RESULTS if ours else (*_FIRST_FILES, *_RESULTS)
    found = [path.relative_to(folder).as_posix() for pattern in patterns for path in sorted(folder.glob(pattern))]
    if found and ours:
        raise InputError(
            f"{folder} already holds a run. Continue it with resume={folder}, or set another hydra.run.dir."
        )
    if found:
        raise InputError(
            f"{folder} holds {', '.join(found)}, which a run would overwrite. Set hydra.run.dir to a new or empty "
            f"folder, such as {folder / 'run'}."
        )


@contextmanager
def claimed(folder: Path, *, resume: bool) -> Iterator[None]:
    """Keep every other job out of `folder`. Only a run's first rank does this."""
    lock = FileLock(folder / LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another job is running in {folder}. Wait for it or stop it, or set another hydra.run.dir."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Set hydra.run.dir to a writable folder."
        ) from error
    try:
        if not resume:
            # Another job may have come and gone while this one read its data.
            require_free(folder)
        (folder / "checkpoints").mkdir(exist_ok=True)
        yield
    finally:
        lock.release()
