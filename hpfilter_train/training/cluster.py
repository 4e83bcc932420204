"""What a job learns from the cluster that started it. This imports no Lightning, so that the command starts fast."""

import os
from collections.abc import Iterable
from pathlib import Path

from hpfilter_train.building import Section
from hpfilter_train.training.records import RunRecord, holds_run

# Lightning's ddp runs the command again for each rank, and with it a whole sweep. These start only the job's ranks.
_SPAWNING = {
    "ddp": "ddp_spawn",
    "ddp_find_unused_parameters_true": "ddp_spawn_find_unused_parameters_true",
    "ddp_find_unused_parameters_false": "ddp_spawn_find_unused_parameters_false",
}


def slurm_job() -> str | None:
    """The id, which a requeued job keeps."""
    return os.environ.get("SLURM_JOB_ID")


def launched_as_ranks() -> bool:
    """Whether torchrun or srun has started a process for each rank."""
    return "TORCHELASTIC_RUN_ID" in os.environ or int(os.environ.get("SLURM_NTASKS", 1)) > 1


def wants_several_devices(trainer: Section) -> bool:
    devices = trainer["devices"]
    if isinstance(devices, list):
        return len(devices) > 1
    return str(devices) != "1"


def starts_own_ranks(trainer: Section) -> bool:
    return wants_several_devices(trainer) and not launched_as_ranks()


def strategy_in_sweep(trainer: Section) -> object:
    strategy = trainer["strategy"]
    if not isinstance(strategy, str) or not starts_own_ranks(trainer):
        return strategy
    return _SPAWNING.get("ddp" if strategy == "auto" else strategy, strategy)


def run_before_requeue(folder: Path, others: Iterable[Path], command: list[str]) -> Path | None:
    """If SLURM has requeued this job, the folder in which the same `command` ran before.

    That is `folder`, or one of the `others` if its name holds the time.
    """
    if int(os.environ.get("SLURM_RESTART_COUNT", 0)) == 0:
        return None
    if holds_run(folder):
        return folder if RunRecord.read(folder).slurm_job in (None, slurm_job()) else None
    if slurm_job() is None:
        return None
    for other in sorted(filter(holds_run, others), reverse=True):
        record = RunRecord.read(other)
        if record.slurm_job == slurm_job() and record.command == command:
            return other.absolute()
    return None
