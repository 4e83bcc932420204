"""The `hpfilter-train` command, which `python train.py` also runs."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from hpfilter_train.cli import configuration
from hpfilter_train.cli.signals import terminating
from hpfilter_train.errors import Caller, InputError, called_by
from hpfilter_train.training.records import RunRecord


def _job(composed: DictConfig) -> float | None:
    # A launcher runs this in another process.
    with called_by(Caller.CONFIG):
        return _run_job(composed)


def _run_job(composed: DictConfig) -> float | None:
    """Returns the validation MAE, which is what a sweep minimises."""
    context = HydraConfig.get()
    folder, sweeping = Path(context.runtime.output_dir), context.mode == RunMode.MULTIRUN
    try:
        # SLURM starts a requeued job with its first command line.
        resume = bool(composed.resume) or ("SLURM_RESTART_COUNT" in os.environ and (folder / "run.json").exists())
        if resume:
            config, record = configuration.resumed(composed, folder, context.overrides.task), RunRecord.read(folder)
        else:
            config = configuration.plain(composed)
            sweep = "/".join(Path(context.sweep.dir).parts[-2:]) if sweeping else None
            record = RunRecord(context.job.override_dirname or f"experiment={composed.name}", sweep)
        if sweeping and config["trainer"]["strategy"] == "ddp" and not _launched_as_ranks():
            # Lightning's ddp runs the command again for each rank, and with it the whole sweep.
            config["trainer"]["strategy"] = "ddp_spawn"
        return _train(config, folder, record, resume, sweeping and "Optuna" in context.sweeper._target_)
    except InputError as error:
        if sweeping:
            print(f"Job {context.job.num} failed: {error}", file=sys.stderr)
        raise
    finally:
        # Hydra has made the folder, even for a mistake or for a rank that writes nothing.
        with suppress(OSError):
            folder.rmdir()


def _train(config: dict[str, Any], folder: Path, record: RunRecord, resume: bool, optuna: bool) -> float | None:
    # Imported late, so that a mistake in the command fails fast, and debug=cuda takes effect before CUDA starts.
    from hpfilter_train.training import GuardError
    from hpfilter_train.training.run import train

    try:
        report = train(config, folder, record, resume=resume)
    except GuardError as error:
        if not optuna:
            raise
        # A trial that raises would end the study.
        print(f"This trial failed: {error}", file=sys.stderr)
        return math.inf
    if report is None:
        return None
    print(f"\n{report.text}\nFill a file with: hpfilter fill INPUT OUTPUT --model {folder}")
    return report.metrics["val/mae"]


def _launched_as_ranks() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ or int(os.environ.get("SLURM_NTASKS", 1)) > 1


@contextmanager
def _as_process(command: list[str]) -> Iterator[None]:
    """Hydra reads `sys.argv`, and raises only if a variable says so. The variables that a run sets end with it."""
    arguments, variables = sys.argv, dict(os.environ)
    sys.argv = command
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        yield
    finally:
        sys.argv = arguments
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        command = [sys.argv[0], *configuration.completed(arguments)]
        with _as_process(command), terminating(), called_by(Caller.CONFIG):
            hydra.main(str(configuration.FOLDER), "train", version_base="1.3")(_job)()
    except (InputError, HydraException, OmegaConfBaseException) as error:
        print(f"Error: {configuration.explain(error)}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"Error: {error}. Check that the run folder (hydra.run.dir) is writable and has space.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
