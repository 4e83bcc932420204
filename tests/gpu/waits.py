"""Counts how often the host would wait for a GPU in a training step, on the stand-in device or on a real one."""

import traceback
import warnings
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.loggers import Logger
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from hpfilter_train.data import DateSplit, make_synthetic
from hpfilter_train.training import LossGuard, NormalizationGuard, ReconstructionData, ReconstructionModule
from tests.gpu.stand_in import DEVICE, Remote, StandIn

aten = torch.ops.aten
# The normalisation guard reads the first five batches.
FIRST_STEP, STEPS = 6, 2
# The host needs their result, the size of it, or an error code.
_READING = {aten._local_scalar_dense, aten.is_nonzero, aten.equal, aten.nonzero, aten.masked_select, aten._unique2}
_READING |= {aten.repeat_interleave, aten.bincount, aten._linalg_check_errors}
_INDEXING = {aten.index, aten.index_put, aten.index_put_}


class Waits(StandIn):
    """Records each read of the device, and each copy to it that blocks or comes from pageable memory."""

    def __init__(self):
        super().__init__()
        self.found = []
        self.pinned = []

    def pin(self, tensor):
        self.pinned.append(tensor.clone())
        return self.pinned[-1]

    def record(self, what):
        frames = [frame for frame in traceback.extract_stack() if "hpfilter_train" in frame.filename]
        self.found.append(f"{what} in {frames[-1].name if frames else 'Lightning'}")

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        if func.namespace == "hpfilter" and tensors[0].is_meta:
            # As with kernels on the device, which are waited for only if they check their input.
            if dict(zip((one.name for one in func._schema.arguments), args, strict=False)).get("check"):
                self.record(func)
            outputs = func(*tree_map_only(Remote, lambda tensor: tensor.on_cpu, args))
            return tree_map_only(torch.Tensor, Remote, outputs)
        if self._waits(func.overloadpacket, args, kwargs, tensors):
            self.record(func)
        return super().__torch_dispatch__(func, types, args, kwargs)

    def _waits(self, op, args, kwargs, tensors):
        if op is aten._to_copy:
            return self._copy_waits(args[0], kwargs.get("device") or args[0].device, kwargs.get("non_blocking"))
        if op is aten.copy_:
            return self._copy_waits(args[1], args[0].device, args[2:] == (True,))
        if op in _INDEXING and args[0].is_meta:
            return any(index is not None and (index.dtype == torch.bool or index.is_cpu) for index in args[1])
        return op in _READING and any(tensor.is_meta for tensor in tensors)

    def _copy_waits(self, source, target, non_blocking):
        if source.device == target or source.numel() == 0:
            return False
        if source.is_meta or not non_blocking:
            return True
        return source.untyped_storage().data_ptr() not in {tensor.data_ptr() for tensor in self.pinned}


class Transfers(TorchFunctionMode):
    """Spells out the two transfers that torch makes without asking a dispatch mode."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE and not torch.is_tensor(args[0]):
            return func(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        if func is torch.Tensor.tolist:
            return args[0].cpu().tolist()
        return func(*args, **kwargs)


@contextmanager
def on_stand_in():
    """Gives the list of the waits."""
    mode = Waits()
    with (
        patch.object(Remote, "has_float64", True),
        patch.object(Remote, "is_cuda", True),
        patch.object(torch.Tensor, "pin_memory", lambda tensor: mode.pin(tensor)),
        patch.object(torch, "autocast", lambda *_, **__: nullcontext()),
        patch.object(CPUAccelerator, "setup_device"),
        Transfers(),
        mode,
    ):
        yield mode.found


@contextmanager
def on_gpu():
    """The same by torch's own account."""
    with warnings.catch_warnings():
        found = []
        warnings.simplefilter("always")
        warnings.showwarning = lambda text, _, *place: "synchronizing" in str(text) and found.append(place[:2])
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield found
        finally:
            torch.cuda.set_sync_debug_mode("default")


class Notebook(Logger):
    name = version = "notebook"

    def __init__(self):
        self.rows = []

    def log_hyperparams(self, *_):
        pass

    def log_metrics(self, metrics, step=None):
        self.rows.append(metrics)


def small_data(features=()):
    return ReconstructionData(
        make_synthetic(8, 40), masking="dates", split=DateSplit(), batch_size=2, steps_per_epoch=20, features=features
    )


def waits_in_steps(device, found, logger, features=(), **parts):
    """The waits of STEPS whole steps, with the loading, both guards, clipping, and logging at each step."""
    data = small_data(features)
    marks = {}

    class Mark(Callback):
        def on_train_batch_start(self, trainer, *_):
            marks[trainer.global_step] = len(found)

    trainer = Trainer(
        accelerator="cuda" if device.type == "cuda" else "cpu",
        strategy=SingleDeviceStrategy(device),
        max_steps=FIRST_STEP + STEPS + 1,
        limit_val_batches=0,
        gradient_clip_val=1.0,
        callbacks=[Mark(), NormalizationGuard(), LossGuard(max_loss=1000)],
        logger=logger,
        log_every_n_steps=1,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(ReconstructionModule.for_data(data, seed=0, **parts), data)
    return found[marks[FIRST_STEP] : marks[FIRST_STEP + STEPS]]
