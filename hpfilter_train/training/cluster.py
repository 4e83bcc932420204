"""What a job learns from the cluster that started it. This imports no Lightning, so that the command starts fast."""

import os
from collections.abc import Iterable
from pathlib import Path

from hpfilter_train.building import Section
from hpfilter_train.errors import InputError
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


def _slurm_count(name: str) -> int | None:
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdigit() else None


def launched_as_ranks() -> bool:
    """Whether torchrun or srun has started a process for each rank.

    `sbatch --ntasks` alone reserves tasks, but runs its script once. Only srun makes a step.
    """
    placed = "SLURM_NTASKS_PER_NODE" in os.environ or "SLURM_STEP_ID" in os.environ
    return "TORCHELASTIC_RUN_ID" in os.environ or (placed and (_slurm_count("NTASKS") or 1) > 1)


def ignores_slurm(trainer: Section) -> bool:
    """Whether Lightning must not read SLURM's variables. Refuses tasks that do not match the run's ranks."""
    if starts_own_ranks(trainer):
        # Inside a job with one task, Lightning would take each process for rank 0.
        return True
    if "SLURM_NTASKS" not in os.environ or "TORCHELASTIC_RUN_ID" in os.environ:
        return False
    tasks, per_node = _slurm_count("NTASKS"), _slurm_count("NTASKS_PER_NODE")
    devices, nodes = trainer["devices"], trainer["num_nodes"]
    if not wants_several_devices(trainer) and nodes == 1:
        # Lightning refuses several tasks without a count for each node, though this run is a single process.
        return tasks != 1 and (tasks is None or per_node is None or trainer["strategy"] != "auto")
    count = (
        len(devices) if isinstance(devices, list) else devices if isinstance(devices, int) and devices > 0 else per_node
    )
    if per_node is None or per_node != count or tasks != per_node * nodes:
        raise InputError(
            f"SLURM has {tasks} tasks and --ntasks-per-node is {per_node or 'not set'}, but trainer.devices is "
            f"{devices} and trainer.num_nodes is {nodes}. Start the run with `srun --nodes {nodes} --ntasks-per-node "
            f"{count or 'DEVICES'}`, or change those settings."
        )
    return False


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
    if not _slurm_count("RESTART_COUNT"):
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
