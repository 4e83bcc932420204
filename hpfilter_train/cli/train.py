"""The `hpfilter-train` command, which `python train.py` also runs."""

import glob
import logging
import math
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import hydra
from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from hpfilter_train.cli import configuration
from hpfilter_train.cli.importing import import_quickly
from hpfilter_train.cli.mistakes import message_for
from hpfilter_train.cli.signals import INTERRUPTED, terminating
from hpfilter_train.cli.unread import idle_overrides, refuse_unread, require_complete, warning_about
from hpfilter_train.errors import Caller, InputError, called_by
from hpfilter_train.training import cluster
from hpfilter_train.training.folder import record_failure
from hpfilter_train.training.limits import require_within_limits
from hpfilter_train.training.parts import CONFIGS
from hpfilter_train.training.records import RunRecord, current_versions, holds_run, holds_this_run

_MISTAKES = (InputError, HydraException, OmegaConfBaseException)


def _run_job(composed: DictConfig) -> float | None:
    """Returns the validation MAE, which is what a sweep minimises."""
    context = HydraConfig.get()
    folder = Path(context.runtime.output_dir)
    record = _new_record(context)
    try:
        # Here, since a launcher runs this function in another process.
        with called_by(Caller.CONFIG):
            return _train(_plan_job(composed, context, record), context)
    except Exception as error:
        if context.mode != RunMode.MULTIRUN:
            raise
        reason = message_for(error) if isinstance(error, _MISTAKES) else repr(error)
        print(f"Job {context.job.num} failed: {reason}", file=sys.stderr)
        record_failure(folder, record, _as_written(composed), reason)
        if isinstance(error, _MISTAKES) and _study_goes_on(context, folder, record):
            return math.inf
        raise
    finally:
        # Hydra has made the folder, even for a mistake or for a rank that writes nothing.
        with suppress(OSError):
            folder.rmdir()


def _study_goes_on(context: HydraConf, folder: Path, record: RunRecord) -> bool:
    """A trial that raises ends an Optuna study. That is right if all have failed, or the folder is another study's."""
    if "Optuna" not in context.sweeper._target_ or not holds_this_run(folder, record):
        return False
    trials = map(RunRecord.read, filter(holds_run, folder.parent.iterdir()))
    return sum(trial.status == "failed" for trial in trials) < context.sweeper.n_trials


def _as_written(composed: DictConfig) -> configuration.Config:
    return cast(configuration.Config, OmegaConf.to_container(composed))


def _overrides(context: HydraConf) -> list[str]:
    return cast(list[str], OmegaConf.to_container(context.overrides.task))


def _new_record(context: HydraConf) -> RunRecord:
    command = [str(context.job.config_name), *_overrides(context)]
    experiment = context.runtime.choices.get("experiment")
    return RunRecord(
        name=context.job.override_dirname or (f"experiment={experiment}" if experiment else command[0]),
        sweep="/".join(Path(context.sweep.dir).parts[-2:]) if context.mode == RunMode.MULTIRUN else None,
        versions=current_versions(),
        slurm_job=cluster.slurm_job(),
        command=command,
    )


@dataclass(frozen=True)
class _Job:
    config: configuration.Config
    folder: Path
    record: RunRecord
    resume: bool


def _plan_job(composed: DictConfig, context: HydraConf, record: RunRecord) -> _Job:
    require_complete(_as_written(composed))
    folder = Path(context.runtime.output_dir)
    overrides = _overrides(context)
    sweeping = context.mode == RunMode.MULTIRUN
    siblings = _siblings(folder, sweeping)
    earlier = folder if composed.resume else cluster.run_before_requeue(folder, siblings, record.command)
    if earlier is not None:
        config = configuration.resumed_config(composed, earlier, overrides)
        record = RunRecord.read(earlier)
    else:
        config = configuration.plain_config(composed)
        refuse_unread(config, OmegaConf.to_yaml(composed) + OmegaConf.to_yaml(context))
        if config["init"]:
            config = configuration.with_initial_network(config, overrides, context.runtime.choices)
        record.unread = idle_overrides(config, overrides)
    require_complete(config)
    require_within_limits(config)
    if sweeping:
        config["trainer"]["strategy"] = cluster.strategy_in_sweep(config["trainer"])
    return _Job(config, earlier or folder, record, resume=earlier is not None)


def _siblings(folder: Path, sweeping: bool) -> Iterator[Path]:
    """The folders that the same job may have had at another time: for a sweep, those of its number in other sweeps."""
    if sweeping:
        return folder.parent.parent.glob(f"*/{glob.escape(folder.name)}")
    return folder.parent.glob("*")


def _train(job: _Job, context: HydraConf) -> float | None:
    if job.record.unread:
        print(warning_about(job.record.unread), file=sys.stderr)
    # Imported late, so that a mistake in the command fails fast, and debug=cuda takes effect before CUDA starts.
    import_quickly("hpfilter_train.training.run")
    from hpfilter_train.training.run import train

    # joblib gives its jobs no devices of their own.
    side_by_side = context.mode == RunMode.MULTIRUN and "Joblib" in context.launcher._target_
    config = job.config if job.resume else configuration.without_foreign_settings(job.config, _overrides(context))
    report = train(config, job.folder, job.record, resume=job.resume, slot=context.job.num if side_by_side else 0)
    if report is None:
        return None
    print(f"\n{report.text}")
    if job.record.unread:
        print(warning_about(job.record.unread))
    print(f"Fill a file with: hpfilter fill INPUT OUTPUT --model {shlex.quote(str(job.folder))}")
    return report.metrics["val/mae"]


@contextmanager
def _as_process(command: list[str]) -> Iterator[None]:
    """Hydra reads `sys.argv`, and raises only if a variable says so. A run's variables and logging end with it."""
    arguments = sys.argv
    variables = dict(os.environ)
    root = logging.getLogger()
    handlers = root.handlers[:]
    level = root.level
    sys.argv = command
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        yield
    finally:
        sys.argv = arguments
        root.handlers[:] = handlers
        root.setLevel(level)
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        command = [sys.argv[0], *configuration.hydra_arguments(arguments)]
        with _as_process(command), terminating():
            hydra.main(str(CONFIGS), "train", version_base="1.3")(_run_job)()
    except _MISTAKES as error:
        print(f"Error: {message_for(error)}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"Error: {error}. Check that the run folder (hydra.run.dir) is writable and has space.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
