"""Sends a run to its logger. wandb decides its own host, key and mode, and is never allowed to prompt."""

from __future__ import annotations

import glob
import os
import shlex
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import Logger, WandbLogger

from hpfilter_train.atomic import atomic_write
from hpfilter_train.building import Section, build, resolve
from hpfilter_train.checks import require_choice
from hpfilter_train.errors import InputError
from hpfilter_train.training.records import RunRecord
from hpfilter_train.training.validation_plot import ValidationPlots

# In seconds, unless the user has set wandb's init_timeout or finish_timeout. wandb would wait for ever to finish.
START_LIMIT = 30.0
FINISH_LIMIT = 60.0
# For wandb to close the run after its own limit.
_GRACE = 30.0
_OFFLINE_MODES = ("offline", "dryrun")
# Plots of these data show nothing of the user's.
_PUBLIC_DATA = ("hpfilter_train.data.load_sentinel2", "hpfilter_train.data.make_synthetic")


@dataclass(frozen=True)
class Results:
    metrics: Mapping[str, float]
    plots: Sequence[Path]
    checkpoint: Path
    errors: pd.DataFrame


class Tracker(Protocol):
    def attach(self, trainer: Trainer) -> None: ...

    def finish(self, record: RunRecord, results: Results | None) -> None:
        """A run that did not finish has no results."""


def start_tracker(section: Section | None, config: Section, record: RunRecord, folder: Path) -> Tracker:
    """The tracker for the logger in `section`, if there is one."""
    if not section:
        return _PlainTracker(None)
    kind = resolve("logger", section)
    if isinstance(kind, type) and issubclass(kind, WandbLogger):
        return _WandbTracker(section, config, record, folder)
    return _PlainTracker(build("logger", section))


@dataclass(frozen=True)
class _PlainTracker:
    logger: Logger | None

    def attach(self, trainer: Trainer) -> None:
        trainer.logger = self.logger

    def finish(self, record: RunRecord, results: Results | None) -> None:
        if self.logger is None:
            return
        if results is not None:
            self.logger.log_metrics(dict(results.metrics))
        self.logger.finalize("success" if record.status == "finished" else "failed")


def wandb_mode(section: Section) -> str:
    """What the config, the environment and wandb's settings files ask for; but offline if wandb finds no key.

    This reaches no server.
    """
    # wandb's error reporter would send even from an offline run. It reads this when it is imported.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    # Unless it is silent, logging in asks the server for the user's name.
    own_mode = wandb.setup(wandb.Settings(silent=True)).settings.mode
    modes = (own_mode, section.get("mode"), (section.get("settings") or {}).get("mode"))
    # An opt-out holds wherever it is written.
    if "disabled" in modes:
        return "disabled"
    if section.get("offline") or any(mode in _OFFLINE_MODES for mode in modes):
        return "offline"
    try:
        has_key = wandb.login(prompt=False, verify=False)
    except wandb.Error as error:
        print(f"wandb cannot use its key ({error}).")
        return "offline"
    return (section.get("mode") or own_mode) if has_key else "offline"


class _TolerantLogger(WandbLogger):
    """With `log_model=all`, a server that has gone away would otherwise stall or end the training."""

    def after_save_checkpoint(self, checkpoint_callback: ModelCheckpoint) -> None:
        if not self._log_model:
            return
        upload = partial(super().after_save_checkpoint, checkpoint_callback)
        if problem := _try_within(self.experiment.settings.finish_timeout or FINISH_LIMIT, upload):
            print(f"Warning: wandb gets no more checkpoints until the run ends ({problem}).", file=sys.stderr)
            self._log_model = False


class _StepKeeper(Callback):
    """Lets a resumed run count on. Offline, no server tells wandb its last step, and an upload drops repeated ones."""

    def __init__(self, logger: WandbLogger) -> None:
        run = logger.experiment
        self.logger = logger
        self.path = Path(run.dir).parents[1] / f"step-{run.id}.txt"

    def restore(self) -> None:
        stored = self.path.read_text(encoding="utf-8") if self.path.exists() else ""
        if stored.isdigit() and int(stored) > self.logger.experiment.step:
            self.logger.experiment.log({}, step=int(stored), commit=False)

    def save(self) -> None:
        with atomic_write(self.path) as staged:
            staged.write_text(str(self.logger.experiment.step), encoding="utf-8")

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # For a run that is killed, which repeats this epoch.
        if trainer.is_global_zero:
            self.save()


class _WandbTracker:
    def __init__(self, section: Section, config: Section, record: RunRecord, folder: Path) -> None:
        mode = wandb_mode(section)
        import wandb

        self._options = _logger_options(section, config, record, folder)
        # A spawned rank joins the run, but would put its pictures under the working directory.
        os.environ["WANDB_DIR"] = str(self._options["save_dir"])
        self._log_model = section.get("log_model")
        require_choice("logger.log_model", self._log_model, (None, True, False, "all"))
        plots = section.get("plots")
        require_choice("logger.plots", plots, (None, True, False))
        self._shows_data = config["data"]["_target_"] in _PUBLIC_DATA if plots is None else plots
        try:
            self.logger = self._start(mode)
        except wandb.Error as error:
            if mode in ("offline", "disabled"):
                raise InputError(f"wandb cannot start: {error} Check the logger's settings.") from error
            print(f"wandb cannot be reached ({error}).")
            # wandb's service still holds the run's id.
            wandb.teardown(exit_code=1)
            wandb.setup(wandb.Settings(silent=True))
            self.logger = self._start("offline")
        run = self.logger.experiment
        self._steps = None if run.disabled or mode == "shared" else _StepKeeper(self.logger)
        if self._steps is not None:
            self._steps.restore()
        if run.offline:
            print(f"wandb is offline. To upload this run: wandb login && wandb sync {_files(run.dir, run.id)}")
        elif not run.disabled:
            print(f"wandb: {run.url}")

    def attach(self, trainer: Trainer) -> None:
        trainer.logger = self.logger
        trainer.callbacks.insert(0, ValidationPlots(observations=self._shows_data))  # type: ignore[attr-defined]
        if self._steps is not None:
            trainer.callbacks.insert(0, self._steps)  # type: ignore[attr-defined]

    def _start(self, mode: str) -> WandbLogger:
        options = self._options | {"mode": mode}
        if mode == "offline":
            options["resume"] = None
        section = {"_target_": options.pop("_target_")}
        if resolve("logger", section) is WandbLogger:
            section["_target_"] = f"{__name__}.{_TolerantLogger.__name__}"
        logger = build("logger", section, **options)
        try:
            # This starts the run, with the options that WandbLogger hands on to wandb.
            logger.experiment  # noqa: B018
        except (TypeError, ValueError) as error:
            raise InputError(f"wandb rejects the logger's settings: {error}. Check those under logger.") from error
        return logger

    def finish(self, record: RunRecord, results: Results | None) -> None:
        import wandb

        run = self.logger.experiment
        files = _files(run.dir, run.id)
        limit = run.settings.finish_timeout or FINISH_LIMIT
        # A guard's reason names series and their values.
        reason = record.reason if self._shows_data else None
        run.summary.update({"status": record.status, "reason": reason, "unread": record.unread})
        problems = []
        if results is not None:
            # Logging an artifact waits for the server, outside wandb's own limit.
            problems.append(_try_within(limit, partial(self._log, results)))
        if self._steps is not None:
            problems.append(_try_within(limit, self._steps.save))
        problems.append(_try_within(limit + _GRACE, partial(run.finish, exit_code=int(record.status != "finished"))))
        # Also if wandb has hung in closing it: the next job of a sweep would log into the current run.
        wandb.run = None
        if problem := next(filter(None, problems), None):
            print(f"Warning: wandb did not get all of the run ({problem}). Try: wandb sync {files}", file=sys.stderr)

    def _log(self, results: Results) -> None:
        import wandb

        run = self.logger.experiment
        plots = {f"plots/{plot.stem}": wandb.Image(str(plot)) for plot in results.plots if self._shows_data}
        self.logger.log_metrics({**results.metrics, **plots})  # type: ignore[dict-item]
        self.logger.log_table("test/errors", dataframe=results.errors)
        if self._log_model and not run.disabled:
            name = self._options.get("checkpoint_name", f"model-{run.id}")
            run.log_artifact(str(results.checkpoint), name=name, type="model", aliases=["best"])


def _files(run_dir: str, identity: str) -> str:
    """What `wandb sync` takes, for a shell. A resumed run has a folder for each start."""
    own = Path(run_dir).parent
    earlier = sorted(set(own.parent.glob(f"offline-run-*-{glob.escape(identity)}")) - {own})
    return shlex.join(map(str, [*earlier, own]))


def _logger_options(section: Section, config: Section, record: RunRecord, folder: Path) -> dict[str, Any]:
    import wandb

    options: dict[str, Any] = {"id": record.id, "name": record.name, "group": record.sweep, "save_dir": folder}
    options |= {key: value for key, value in section.items() if value is not None and key not in ("offline", "plots")}
    if "dir" in options:
        options["save_dir"] = options.pop("dir")
    for key in ("id", "name", "group", "project"):
        # Hydra reads `logger.name=1` as a number.
        if options.get(key) is not None:
            options[key] = str(options[key])
    if "tags" in options:
        tags = options["tags"] if isinstance(options["tags"], list) else [options["tags"]]
        options["tags"] = [str(tag) for tag in tags]
    # Lightning would upload the best checkpoint before it is calibrated, so `finish` uploads that one.
    options["log_model"] = "all" if options.get("log_model") == "all" else False
    options["config"] = {**config, "commit": record.commit, **options.get("config", {})}

    own = wandb.setup().settings
    settings = {"console": "off", "finish_timeout": own.finish_timeout or FINISH_LIMIT, "finish_timeout_raises": True}
    if own.init_timeout == wandb.Settings().init_timeout:
        settings["init_timeout"] = START_LIMIT
    options["settings"] = settings | options.get("settings", {})
    return options


def _try_within(seconds: float, work: Callable[[], None]) -> str | None:
    """Do `work` in at most so many seconds. Returns None, or what went wrong."""
    problems: list[str] = []

    def attempt() -> None:
        try:
            work()
        except Exception as error:
            # The run's results are on disk, so no failure of the upload may fail the run.
            problems.append(str(error).rstrip("."))

    worker = threading.Thread(target=attempt, daemon=True)
    worker.start()
    worker.join(seconds)
    if worker.is_alive():
        return f"no answer in {seconds:g} seconds"
    return problems[0] if problems else None
