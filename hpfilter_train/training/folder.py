"""Makes a folder one run's own, without harm to what is in it."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from hpfilter_train.building import Section
from hpfilter_train.errors import InputError
from hpfilter_train.stored.config import write_mapping
from hpfilter_train.training.records import RunRecord, holds_run, holds_this_run

# The operating system holds the lock, so it ends with its process however that ends. The file alone locks nothing.
LOCK = ".run.lock"
BEST = Path("checkpoints/best.ckpt")
LAST = Path("checkpoints/last.ckpt")
# When a finished run goes on, its better epochs wait here. The calibrated best.ckpt stays until the run ends again.
NEXT_BEST = Path("checkpoints/next_best.ckpt")
# The weights that `init` named, so that the run does not need their folder.
INITIAL = Path("checkpoints/initial.ckpt")
# A run that stopped before its first checkpoint has written only these, and may be started again.
_FIRST_FILES = ("run.json", "config.yaml", INITIAL.as_posix(), "guard/step*_rank*.pt", "fit-profile*.txt")
_RESULTS = (
    *(path.as_posix() for path in (BEST, LAST, NEXT_BEST)),
    "history.csv",
    "metrics.json",
    "plots/reconstruction*.png",
)


def resuming(folder: Path) -> str:
    """The override that continues a run, for a shell."""
    return f"resume={shlex.quote(str(folder))}"


def require_free(folder: Path) -> None:
    """Refuse a folder in which a new run would replace a file."""
    ours = holds_run(folder)
    patterns = _RESULTS if ours else (*_FIRST_FILES, *_RESULTS)
    found = [path.relative_to(folder).as_posix() for pattern in patterns for path in sorted(folder.glob(pattern))]
    if found and ours:
        raise InputError(
            f"{folder} already holds a run. Continue it with {resuming(folder)}, or set another hydra.run.dir."
        )
    if found:
        raise InputError(
            f"{folder} holds {', '.join(found)}, which a run would overwrite. Set hydra.run.dir to a new or empty "
            f"folder, such as {folder / 'run'}."
        )


def checkpoints_in(folder: Path) -> list[Path]:
    """The latest comes first. Only a run that stopped in its first epoch may have none, and starts over."""
    found = [folder / name for name in (LAST, NEXT_BEST, BEST) if (folder / name).exists()]
    if not found and (folder / "metrics.json").exists():
        raise InputError(
            f"{folder} holds results but no checkpoint to go on from. Restore its checkpoints, or start a new run."
        )
    return found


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


def record_failure(folder: Path, record: RunRecord, config: Section, reason: str) -> None:
    """For a job that may have failed before it wrote anything. It replaces no file of another's."""
    if holds_this_run(folder, record):
        return
    with suppress(InputError, OSError), claimed(folder, resume=False):
        replace(record, status="failed", reason=reason).write(folder)
        write_mapping(config, folder / "config.yaml")
