"""One training run, from its plain config to its folder."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from hpfilter_train.building import build, require_count
from hpfilter_train.errors import InputError
from hpfilter_train.models.checkpoint import read_checkpoint
from hpfilter_train.training.datamodule import TaskData
from hpfilter_train.training.diagnosis import GuardError
from hpfilter_train.training.module import ReconstructionModule
from hpfilter_train.training.records import RunRecord, write_mapping
from hpfilter_train.training.report import Report, finish_run
from hpfilter_train.training.storage import History, SafeCheckpointIO, checkpoint_callbacks
from hpfilter_train.training.task import Task
from hpfilter_train.training.tracking import Tracker

# Advice that does not apply: batches are made faster than they are used, the metrics are logged by epoch and are
# already summed over ranks, and a resumed run's folder is not empty.
_NOISE = "does not have many workers|smaller than the logging interval|sync_dist=True|exists and is not empty|LeafSpec"


def train(config: dict[str, Any], folder: Path, record: RunRecord, *, resume: bool = False) -> Report | None:
    """Train, calibrate and test. Ranks other than the first return None."""
    last = folder / "checkpoints" / "last.ckpt"
    start = last if resume and last.exists() else None
    if start:
        read_checkpoint(start)
    task = Task.from_config(config)
    torch.manual_seed(config["seed"])
    module, data = ReconstructionModule(config, task.profile), TaskData(task, config)
    with _quietly():
        trainer = _trainer(config, folder)
        if rank_zero_only.rank != 0:  # type: ignore[attr-defined]
            _fit(trainer, module, data, start)
            return None
        _prepare_folder(folder, config, record, resume)
        with _recorded(config, folder, record) as tracker:
            trainer.logger = tracker.logger
            began = time.perf_counter()
            try:
                _fit(trainer, module, data, start)
            finally:
                record.seconds += time.perf_counter() - began
            report = finish_run(folder, task, trainer.strategy.root_device)
            tracker.report(report.metrics, report.plots, report.checkpoint)
    return report


@contextmanager
def _quietly() -> Iterator[None]:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f"(?s).*({_NOISE})")
        yield


def _trainer(config: dict[str, Any], folder: Path) -> Trainer:
    options = config["trainer"]
    # -1 means no limit, but the learning rate schedule needs one of the two.
    for key in [key for key in ("max_epochs", "max_steps") if options[key] != -1] or ["max_epochs"]:
        require_count(f"trainer.{key}", options[key])
    if str(options["precision"]).endswith("16-true"):
        raise InputError("True 16-bit precision would round the times. Use trainer.precision=bf16-mixed or 16-mixed.")
    chosen = {name: section for name, section in (config["callbacks"] or {}).items() if section}
    callbacks = [build(f"callbacks.{name}", section) for name, section in chosen.items()]
    callbacks += [
        History(folder),
        *checkpoint_callbacks(folder),
        *[TQDMProgressBar(10)] * options["enable_progress_bar"],
    ]
    fixed = {"callbacks": callbacks, "plugins": [SafeCheckpointIO()], "logger": False, "default_root_dir": folder}
    try:
        return build("trainer", {"_target_": "lightning.pytorch.Trainer", **options, **fixed})
    except MisconfigurationException as error:
        raise InputError(f"The trainer rejects its settings: {error} Change them, or use trainer=cpu.") from error


def _prepare_folder(folder: Path, config: dict[str, Any], record: RunRecord, resume: bool) -> None:
    if not resume and any(folder.glob("checkpoints/*.ckpt")):
        raise InputError(
            f"{folder} already holds a run. Continue it with resume={folder}, or set another hydra.run.dir."
        )
    try:
        (folder / "checkpoints").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Set hydra.run.dir to a writable folder."
        ) from error
    record.status, record.reason = "running", None
    write_mapping(config, folder / "config.yaml")
    record.write(folder)
    print(f"Run folder: {folder}")


@contextmanager
def _recorded(config: dict[str, Any], folder: Path, record: RunRecord) -> Iterator[Tracker]:
    tracker = None
    try:
        yield (tracker := Tracker(config, record, folder))
        record.status = "finished"
    except Exception as error:
        record.status, record.reason = "failed", str(error) if isinstance(error, InputError) else repr(error)
        raise
    except BaseException:
        record.status, record.reason = "interrupted", f"Interrupted. Continue with resume={folder}"
        print(f"\n{record.reason}")
        raise
    finally:
        if tracker is not None:
            tracker.finish(record)
        record.write(folder)


def _fit(trainer: Trainer, module: ReconstructionModule, data: TaskData, start: Path | None) -> None:
    try:
        trainer.fit(module, datamodule=data, ckpt_path=start)
    except SIGTERMException:
        # Lightning would exit with 0.
        raise SystemExit(143) from None
    except torch.multiprocessing.ProcessRaisedException as error:
        # A spawned rank's error arrives as the text of its traceback.
        for kind in (GuardError, InputError):
            _, found, message = str(error).rpartition(f"{kind.__name__}: ")
            if found:
                raise kind(message.strip()) from error
        raise
