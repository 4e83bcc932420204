"""The Lightning Trainer of a run."""

from __future__ import annotations

import logging
import multiprocessing
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing.queues import SimpleQueue
from pathlib import Path

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch.multiprocessing import ProcessRaisedException

from hpfilter_train.building import Section, build
from hpfilter_train.checks import require_count
from hpfilter_train.errors import Caller, InputError, called_by, current_caller
from hpfilter_train.training.cluster import ignores_slurm
from hpfilter_train.training.hardware import explaining_full_memory, with_usable_devices
from hpfilter_train.training.parts import built_in
from hpfilter_train.training.progress import progress_display
from hpfilter_train.training.storage import History, SafeCheckpointIO

_Fit = Callable[..., object]

NO_LIMIT = -1
# Lightning's advice that does not apply here.
_NOISE = (
    "smaller than the logging interval",  # the metrics of each epoch are logged all the same
    "sync_dist=True",  # they are summed over the ranks already
    "exists and is not empty",  # a resumed run's folder
    "LeafSpec",  # a deprecation within Lightning
)


@contextmanager
def quietly() -> Iterator[None]:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f"(?s).*({'|'.join(_NOISE)})")
        yield


def build_trainer(config: Section, folder: Path, slot: int = 0) -> Trainer:
    options = with_usable_devices(config["trainer"], slot)
    _require_an_end(options)
    if str(options["precision"]).endswith("16-true"):
        raise InputError("True 16-bit precision would round the times. Use trainer.precision=bf16-mixed or 16-mixed.")
    plugins: list[object] = [SafeCheckpointIO()]
    if ignores_slurm(options):
        plugins.append(LightningEnvironment())
    section = {"_target_": "lightning.pytorch.Trainer", "log_every_n_steps": 1, **options}
    try:
        callbacks = _callbacks(config, folder)
        return build("trainer", section, callbacks=callbacks, plugins=plugins, logger=False, default_root_dir=folder)
    except MisconfigurationException as error:
        raise InputError(f"The trainer rejects its settings: {error} Change them, or use trainer=cpu.") from error


def _require_an_end(options: Section) -> None:
    """The learning rate's schedule needs one of the two limits."""
    if options["max_steps"] != NO_LIMIT:
        require_count("trainer.max_steps", options["max_steps"])
    if options["max_steps"] == NO_LIMIT or options["max_epochs"] != NO_LIMIT:
        require_count("trainer.max_epochs", options["max_epochs"])


def _callbacks(config: Section, folder: Path) -> list[Callback]:
    chosen = {name: section for name, section in (config["callbacks"] or {}).items() if section}
    # The best checkpoint is saved before the last, so that the last holds its up-to-date score.
    sections = built_in("callbacks", "checkpoints") | chosen
    callbacks = [build(f"callbacks.{name}", section) for name, section in sections.items()]
    callbacks.append(History(folder))
    if config["trainer"]["enable_progress_bar"]:
        callbacks.append(progress_display())
    return callbacks


@contextmanager
def relaying_errors(trainer: Trainer) -> Iterator[None]:
    """Raise a spawned rank's InputError in this process. torch hands over only its traceback's text.

    Lightning calls no `on_exception` hook in a spawned rank, so this wraps the function that its launcher runs.
    """
    launcher = trainer.strategy.launcher
    if launcher is None:
        yield
        return
    errors: SimpleQueue[InputError] = multiprocessing.get_context("spawn").SimpleQueue()
    launcher.launch = partial(_launch, launcher.launch, errors)  # type: ignore[method-assign]
    try:
        yield
    except ProcessRaisedException as error:
        if errors.empty():
            raise
        raise errors.get() from error


def _launch(
    launch: Callable[..., object], errors: SimpleQueue[InputError], fit: _Fit, *args: object, **options: object
) -> object:
    return launch(partial(_fit_as_rank, fit, current_caller(), errors), *args, **options)


def _fit_as_rank(fit: _Fit, caller: Caller, errors: SimpleQueue[InputError], *args: object) -> object:
    """A spawned rank is a new process. It words its errors, and keeps quiet, like the one that started it."""
    try:
        with called_by(caller), quietly(), explaining_full_memory():
            return fit(*args)
    except InputError as error:
        errors.put(error)
        raise
