"""One training run, from its plain config to its folder."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import SIGTERMException

from hpfilter_train.building import Section
from hpfilter_train.data.profile import Profile
from hpfilter_train.errors import InputError
from hpfilter_train.models.checkpoint import find_checkpoint, read_checkpoint
from hpfilter_train.training.datamodule import ReconstructionData
from hpfilter_train.training.diagnosis import GuardError
from hpfilter_train.training.folder import claimed, require_free
from hpfilter_train.training.module import ReconstructionModule, rehearse
from hpfilter_train.training.records import RunRecord, write_mapping
from hpfilter_train.training.report import Report, finish_run
from hpfilter_train.training.tracking import Results, Tracker, start_tracker
from hpfilter_train.training.trainer import build_trainer, quietly
from hpfilter_train.training.transfer import load_weights


def train(config: Section, folder: Path, record: RunRecord, *, resume: bool = False) -> Report | None:
    """Train, calibrate and test. Ranks other than the first return None."""
    with quietly():
        trainer = build_trainer(config, folder)
        # Lightning guesses the rank from variables that srun also sets for independent jobs.
        rank_zero_only.rank = trainer.global_rank  # type: ignore[attr-defined]
        if trainer.is_global_zero and not resume:
            require_free(folder)
        last = folder / "checkpoints" / "last.ckpt"
        resume_from = last if resume and last.exists() else None
        module, data = _prepare(config, resume_from)
        if not trainer.is_global_zero:
            _fit(trainer, module, data, resume_from)
            return None
        with claimed(folder, resume=resume):
            # First, since this marks the folder's other files as a run's.
            record.status = "running"
            record.reason = None
            record.write(folder)
            write_mapping(config, folder / "config.yaml")
            print(f"Run folder: {folder}", flush=True)
            return _train_and_test(trainer, module, data, resume_from, config, folder, record)


def _prepare(config: Section, resume_from: Path | None) -> tuple[ReconstructionModule, ReconstructionData]:
    # Reading a checkpoint checks it, which is quicker than reading the data.
    resumed = read_checkpoint(resume_from) if resume_from else None
    initial = None
    earlier = None
    if config.get("init") and resumed:
        # A resumed run has all that it needs of the initial run, which may be gone.
        earlier = Profile.from_plain(resumed["profile"])
    elif config.get("init"):
        initial = find_checkpoint(config["init"])
        earlier = Profile.from_plain(read_checkpoint(initial)["profile"])
    rehearse(config)
    data = ReconstructionData.from_config(config, earlier)
    torch.manual_seed(config["seed"])
    module = ReconstructionModule.from_config(config, data.profile)
    if initial is not None:
        load_weights(module.network, initial)
        print(f"Starting from the weights of {initial}.")
    return module, data


def _train_and_test(
    trainer: Trainer,
    module: ReconstructionModule,
    data: ReconstructionData,
    resume_from: Path | None,
    config: Section,
    folder: Path,
    record: RunRecord,
) -> Report:
    tracker: Tracker | None = None
    results = None
    try:
        with _recorded(folder, record):
            # Lightning's fast_dev_run promises to log nothing.
            logger = None if trainer.fast_dev_run else config["logger"]  # type: ignore[attr-defined]
            tracker = start_tracker(logger, config, record, folder)
            trainer.logger = tracker.logger
            began = time.perf_counter()
            try:
                _fit(trainer, module, data, resume_from)
            finally:
                record.seconds += time.perf_counter() - began
            print("Calibrating and testing.", flush=True)
            report = finish_run(folder, data.task, trainer.strategy.root_device)
            results = Results(report.metrics, report.plots, report.checkpoint)
    finally:
        # After run.json, since a server may keep this waiting.
        if tracker is not None:
            tracker.finish(record, results)
    return report


@contextmanager
def _recorded(folder: Path, record: RunRecord) -> Iterator[None]:
    """Write to run.json how the block ends."""
    try:
        yield
        record.status = "finished"
    except Exception as error:
        record.status = "failed"
        record.reason = str(error) if isinstance(error, InputError) else repr(error)
        raise
    except BaseException:
        record.status = "interrupted"
        record.reason = f"Interrupted. Continue with resume={folder}"
        print(f"\n{record.reason}")
        raise
    finally:
        record.write(folder)


def _fit(trainer: Trainer, module: ReconstructionModule, data: ReconstructionData, resume_from: Path | None) -> None:
    try:
        trainer.fit(module, datamodule=data, ckpt_path=resume_from)
    except SIGTERMException:
        # Lightning would exit with 0.
        raise SystemExit(128 + signal.SIGTERM) from None
    except torch.multiprocessing.ProcessRaisedException as error:
        # A spawned rank's error arrives as the text of its traceback.
        for kind in (GuardError, InputError):
            _, found, message = str(error).rpartition(f"{kind.__name__}: ")
            if found:
                raise kind(message.strip()) from error
        raise
