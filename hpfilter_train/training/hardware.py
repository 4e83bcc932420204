"""Which devices a run takes."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from hpfilter_train.building import Section
from hpfilter_train.errors import InputError
from hpfilter_train.solver.devices import driver_obstacle

_GPUS = ("gpu", "cuda")


def with_usable_devices(trainer: Section, slot: int) -> Section:
    """The trainer's settings, on the CPU if the GPUs cannot start. Jobs with different `slot`s take them in turn."""
    accelerator, wanted = trainer["accelerator"], trainer["devices"]
    if problem := driver_obstacle():
        if accelerator in _GPUS:
            raise InputError(f"{problem} Or use trainer=cpu.")
        if accelerator == "auto":
            warnings.warn(f"Training on the CPU. {problem}", RuntimeWarning, stacklevel=1)
        # Also on the CPU, Lightning saves the random state of each GPU that torch counts.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        count = len(wanted) if isinstance(wanted, list) else wanted if str(wanted).isdigit() else 1
        return {**trainer, "accelerator": "cpu", "devices": count}
    gpus = torch.cuda.device_count() if accelerator in ("auto", *_GPUS) else 0
    if slot and isinstance(wanted, int) and 0 < wanted < gpus:
        return {**trainer, "devices": [(slot * wanted + index) % gpus for index in range(wanted)]}
    return trainer


@contextmanager
def explaining_full_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            "The GPU ran out of memory. Lower data.batch_size (trainer.accumulate_grad_batches makes up for it), "
            "data.window or encoder.width, or free the GPU of other work."
        ) from error
    except (MemoryError, RuntimeError) as error:
        # torch has no class for a failed allocation on the CPU.
        if isinstance(error, RuntimeError) and "DefaultCPUAllocator" not in str(error):
            raise
        raise InputError(
            "The run does not fit in memory. Lower data.batch_size, data.window, encoder.width or data.max_series."
        ) from error
