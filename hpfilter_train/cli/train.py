"""The `hpfilter-train` command, which `python train.py` also runs."""

import glob
import logging
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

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
from hpfilter_train.cli.unread import unread_settings, warning_about
from hpfilter_train.errors import Caller, InputError, called_by
from hpfilter_train.training import cluster
from hpfilter_train.training.parts import CONFIGS
from hpfilter_train.training.records import RunRecord


def _run_job(composed: DictConfig) -> float | None:
    """Returns the validation MAE, which is what a sweep minimises."""
    context = HydraConfig.get()
    try:
        # Here, since a launcher runs this function in another process.
        with called_by(Caller.CONFIG):
            return _train(_plan_job(composed, context), context)
    except InputError as error:
        if context.mode == RunMode.MULTIRUN:
            print(f"Job {context.job.num} failed: {error}", file=sys.stderr)
        raise
    finally:
        # Hydra has made the folder, even for a mistake or for a rank that writes nothing.
        with suppress(OSError):
            Path(context.runtime.output_dir).rmdir()


@dataclass(frozen=True)
class _Job:
    config: configuration.Config
    folder: Path
    record: RunRecord
    resume: bool


def _plan_job(composed: DictConfig, context: HydraConf) -> _Job:
    folder = Path(context.runtime.output_dir)
    overrides = list(context.overrides.task)
    command = [str(context.job.config_name), *overrides]
    sweeping = context.mode == RunMode.MULTIRUN
    earlier = folder if composed.resume else cluster.run_before_requeue(folder, _siblings(folder, sweeping), command)
    if earlier is not None:
        config = configuration.resumed_config(composed, earlier, overrides)
        record = RunRecord.read(earlier)
    else:
        config = configuration.plain_config(composed)
        if config.get("init"):
            config = configuration.with_initial_network(config, overrides)
        record = RunRecord(
            name=context.job.override_dirname or f"experiment={composed.name}",
            sweep="/".join(Path(context.sweep.dir).parts[-2:]) if sweeping else None,
            unread=unread_settings(config, OmegaConf.to_yaml(composed), overrides),
            slurm_job=cluster.slurm_job(),
            command=command,
        )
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
    from hpfilter_train.training import GuardError
    from hpfilter_train.training.run import train

    try:
        report = train(job.config, job.folder, job.record, resume=job.resume)
    except GuardError as error:
        if context.mode != RunMode.MULTIRUN or "Optuna" not in context.sweeper._target_:
            raise
        # A trial that raises would end the study.
        print(f"This trial failed: {error}", file=sys.stderr)
        return math.inf
    if report is None:
        return None
    print(f"\n{report.text}")
    if job.record.unread:
        print(warning_about(job.record.unread))
    print(f"Fill a file with: hpfilter fill INPUT OUTPUT --model {job.folder}")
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
    except (InputError, HydraException, OmegaConfBaseException) as error:
        print(f"Error: {message_for(error)}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"Error: {error}. Check that the run folder (hydra.run.dir) is writable and has space.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
