"""The Lightning Trainer of a run."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from hpfilter_train.building import Section, build, require_count
from hpfilter_train.errors import InputError, called_by, current_caller
from hpfilter_train.training.cluster import starts_own_ranks
from hpfilter_train.training.progress import progress_display
from hpfilter_train.training.storage import History, SafeCheckpointIO, checkpoint_callbacks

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


def build_trainer(config: Section, folder: Path) -> Trainer:
    options = config["trainer"]
    _require_an_end(options)
    if str(options["precision"]).endswith("16-true"):
        raise InputError("True 16-bit precision would round the times. Use trainer.precision=bf16-mixed or 16-mixed.")
    plugins: list[object] = [SafeCheckpointIO()]
    if starts_own_ranks(options):
        # Inside a SLURM job with one task, Lightning would take each process for rank 0.
        plugins.append(LightningEnvironment())
    section = {"_target_": "lightning.pytorch.Trainer", "log_every_n_steps": 1, **options}
    callbacks = _callbacks(config, folder)
    try:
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
    callbacks: list[Callback] = [_AsInTheParent()]
    for name, section in (config["callbacks"] or {}).items():
        if section:
            callbacks.append(build(f"callbacks.{name}", section))
    callbacks.append(History(folder))
    callbacks += checkpoint_callbacks(folder)
    if config["trainer"]["enable_progress_bar"]:
        callbacks.append(progress_display())
    return callbacks


class _AsInTheParent(Callback):
    """A spawned rank is a new process. This makes it word its errors, and keep quiet, like the one that started it."""

    def __init__(self) -> None:
        self._caller = current_caller()
        self._contexts = ExitStack()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if current_caller() is not self._caller:
            # They stay open until the process ends.
            self._contexts.enter_context(called_by(self._caller))
            self._contexts.enter_context(quietly())
