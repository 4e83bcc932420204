"""One training run, from its plain config to its folder."""

import shlex
import shutil
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from hpfilter_train.atomic import atomic_write
from hpfilter_train.building import Section
from hpfilter_train.data.profile import Profile
from hpfilter_train.errors import InputError
from hpfilter_train.solver.devices import describe
from hpfilter_train.stored.checkpoint import find_checkpoint, read_checkpoint
from hpfilter_train.stored.config import write_mapping
from hpfilter_train.stored.trust import Trust
from hpfilter_train.training.datamodule import ReconstructionData
from hpfilter_train.training.folder import BEST, INITIAL, NEXT_BEST, checkpoints_in, claimed, require_free, resuming
from hpfilter_train.training.hardware import explaining_full_memory
from hpfilter_train.training.module import CHANGED_DATA, ReconstructionModule, check_without_data
from hpfilter_train.training.records import RunRecord
from hpfilter_train.training.report import Report, finish_run
from hpfilter_train.training.task import Task
from hpfilter_train.training.tracking import Results, Tracker, start_tracker
from hpfilter_train.training.trainer import NO_LIMIT, build_trainer, quietly, relaying_errors
from hpfilter_train.training.transfer import load_weights


def train(config: Section, folder: Path, record: RunRecord, *, resume: bool = False, slot: int = 0) -> Report | None:
    """Train, calibrate and test. Ranks other than the first return None.

    Jobs that run side by side on one machine have different `slot`s, which spreads them over its GPUs.
    """
    with quietly():
        trainer = build_trainer(config, folder, slot)
        # Lightning guesses the rank from variables that srun also sets for independent jobs.
        rank_zero_only.rank = trainer.global_rank  # type: ignore[attr-defined]
        if trainer.is_global_zero and not resume:
            require_free(folder)
        checkpoints = checkpoints_in(folder) if resume else []
        initial = _initial_weights(config, folder, resume) if config["init"] and not checkpoints else None
        with explaining_full_memory():
            module, data = _prepare(config, checkpoints, initial)
        checksum = data.checksum()
        if record.data_checksum not in (None, checksum):
            raise InputError(CHANGED_DATA)
        record.data_checksum = checksum
        fit = partial(_fit, trainer, module, data, checkpoints[0] if checkpoints else None)
        if not trainer.is_global_zero:
            fit()
            return None
        with claimed(folder, resume=resume):
            recorder = _Recorder(folder, record, config)
            if resume:
                trainer.callbacks.insert(0, recorder)  # type: ignore[attr-defined]
            else:
                # First, since this marks the folder's other files as a run's.
                recorder.write("running")
                if initial is not None:
                    with atomic_write(folder / INITIAL) as staged:
                        shutil.copyfile(initial, staged)
            print(f"Run folder: {folder}")
            ranks = f", as the first of {trainer.world_size} ranks" if trainer.world_size > 1 else ""
            print(f"Device: {describe(trainer.strategy.root_device)}{ranks}.", flush=True)
            return _train_and_test(trainer, fit, data.task, recorder)


def _trust(config: Section) -> Trust:
    """A run's config is the user's own, or has passed the check. Its checkpoints may name the same classes."""
    return Trust.as_in(config, config["trust"])


def _initial_weights(config: Section, folder: Path, resume: bool) -> Path:
    """A run that starts over has its own copy, unless an earlier release began it."""
    return folder / INITIAL if resume and (folder / INITIAL).exists() else find_checkpoint(config["init"])


def _prepare(
    config: Section, checkpoints: Sequence[Path], initial: Path | None
) -> tuple[ReconstructionModule, ReconstructionData]:
    """A run that resumes has `checkpoints`, with the latest first."""
    # Reading a checkpoint checks it, which is quicker than reading the data.
    resumed = [_resumable_profile(path, config) for path in checkpoints]
    earlier = None
    if config["init"] and resumed:
        # A resumed run has all that it needs of the initial run, which may be gone.
        earlier = Profile.from_plain(resumed[0])
    elif initial is not None:
        earlier = Profile.from_plain(read_checkpoint(initial, Trust(), builds=())["profile"])
    check_without_data(config)
    data = ReconstructionData.from_config(config, earlier)
    if any(profile != data.profile.to_plain() for profile in resumed):
        raise InputError(CHANGED_DATA)
    window = data.task.windows.window
    torch.manual_seed(config["seed"])
    module = ReconstructionModule.from_config({**config, "data": {**config["data"], "window": window}}, data.profile)
    if initial is not None:
        load_weights(module.network, initial)
        print(f"Starting from the weights of {initial}.")
    return module, data


def _resumable_profile(path: Path, config: Section) -> dict[str, object]:
    # The end of the run builds these sections from the best checkpoint.
    checkpoint = read_checkpoint(path, _trust(config), builds=("encoder", "head", "metrics"))
    if "correction" in checkpoint:
        folder = path.parents[1]
        raise InputError(
            f"{folder} holds a network that corrects the blend, which this release fills with but does not train. "
            f"Start a new run from its weights with init={shlex.quote(str(folder))}."
        )
    for limit, done in (("max_epochs", checkpoint["epoch"] + 1), ("max_steps", checkpoint["global_step"])):
        if NO_LIMIT < config["trainer"][limit] < done:
            raise InputError(f"The run is past trainer.{limit}={config['trainer'][limit]}. Set it to at least {done}.")
    return checkpoint["profile"]


class _Recorder(Callback):
    """Writes run.json and config.yaml.

    A resumed run has it as a callback, and leaves both files as they are until it has a new epoch to store.
    """

    def __init__(self, folder: Path, record: RunRecord, config: Section) -> None:
        self.folder = folder
        self.record = record
        self.config = config
        self._found = self._last_change()

    def _last_change(self) -> tuple[int, int] | None:
        path = self.folder / "run.json"
        return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None

    @property
    def has_written(self) -> bool:
        """By the file, since a spawned rank writes through a copy of this object."""
        return self._last_change() != self._found

    def write(self, status: str, reason: str | None = None) -> None:
        self.record.status = status
        self.record.reason = reason
        self.record.write(self.folder)
        write_mapping(self.config, self.folder / "config.yaml")

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and not self.has_written:
            self.write("running")

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Write how the block ends."""
        try:
            yield
        except Exception as error:
            if self.has_written:
                self.write("failed", str(error) if isinstance(error, InputError) else repr(error))
            raise
        except BaseException:
            reason = f"Interrupted. Continue with {resuming(self.folder)}"
            print(f"\n{reason}")
            if self.has_written:
                self.write("interrupted", reason)
            raise
        self.write("finished")


def _train_and_test(trainer: Trainer, fit: Callable[[], None], task: Task, recorder: _Recorder) -> Report:
    config, folder, record = recorder.config, recorder.folder, recorder.record
    tracker: Tracker | None = None
    results = None
    try:
        with recorder.recording(), explaining_full_memory():
            # Lightning's fast_dev_run promises to log nothing.
            logger = None if trainer.fast_dev_run else config["logger"]  # type: ignore[attr-defined]
            tracker = start_tracker(logger, config, record, folder)
            tracker.attach(trainer)
            began = time.perf_counter()
            try:
                fit()
            finally:
                record.seconds += time.perf_counter() - began
            print("Calibrating and testing.", flush=True)
            report = _finish(folder, task, trainer.strategy.root_device, _trust(config))
            results = Results(report.metrics, report.plots, report.checkpoint, report.errors)
    finally:
        # After run.json, since a server may keep this waiting.
        if tracker is not None:
            tracker.finish(record, results)
    return report


def _finish(folder: Path, task: Task, device: torch.device, trust: Trust) -> Report:
    waiting = folder / NEXT_BEST
    if not waiting.exists():
        return finish_run(folder, task, device, trust, find_checkpoint(folder))
    report = finish_run(folder, task, device, trust, waiting)
    return replace(report, checkpoint=waiting.replace(folder / BEST))


def _fit(trainer: Trainer, module: ReconstructionModule, data: ReconstructionData, resume_from: Path | None) -> None:
    try:
        with relaying_errors(trainer):
            trainer.fit(module, datamodule=data, ckpt_path=resume_from)
    except SIGTERMException:
        # Lightning would exit with 0.
        raise SystemExit(128 + signal.SIGTERM) from None
    except MisconfigurationException as error:
        raise InputError(f"The trainer rejects its settings: {error}") from error
