"""The optimiser and the learning rate's schedule, from their config sections."""

import inspect
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LambdaLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from hpfilter_train.building import Section, build, resolve
from hpfilter_train.checks import require_choice
from hpfilter_train.errors import InputError

DEFAULT_WARMUP = 0.05
# The share of the peak learning rate at which the cosine ends.
FINAL_SHARE = 0.01
# What torch's schedulers call the length of the run.
_LENGTH_OPTIONS = ("T_max", "total_steps")


@dataclass(frozen=True)
class RunLength:
    steps: float  # infinite if the trainer has no limit
    steps_per_epoch: float


@dataclass(frozen=True)
class Schedule:
    scheduler: LRScheduler
    interval: Literal["step", "epoch"]
    monitor: str | None = None  # the metric that a ReduceLROnPlateau follows


@runtime_checkable
class _SparesParameters(Protocol):
    def no_weight_decay(self) -> Collection[str]: ...


def build_optimizer(section: Section, model: nn.Module) -> Optimizer:
    """Weight decay spares vectors, and the parameters that a module names in `no_weight_decay()`, as in timm."""
    spared = {
        f"{prefix}.{name}".lstrip(".")
        for prefix, module in model.named_modules()
        if isinstance(module, _SparesParameters)
        for name in module.no_weight_decay()
    }
    decayed, undecayed = [], []
    for name, parameter in model.named_parameters():
        # Decay would pull scales and biases toward arbitrary values.
        if parameter.ndim > 1 and name not in spared:
            decayed.append(parameter)
        else:
            undecayed.append(parameter)
    return build("optimizer", section, [{"params": decayed}, {"params": undecayed, "weight_decay": 0.0}])


def build_schedule(section: Section, warmup: float, optimizer: Optimizer, length: RunLength) -> Schedule:
    """The scheduler that `section` names. If it is empty, a linear warm-up and then a cosine."""
    if not section:
        return Schedule(_warm_cosine(optimizer, warmup, length.steps), "step")
    options = dict(section)
    target = resolve("scheduler", section)
    interval = options.pop("interval", "step" if target in (OneCycleLR, CyclicLR) else "epoch")
    require_choice("scheduler.interval", interval, ("step", "epoch"))
    monitor = options.pop("monitor", None)
    total = length.steps if interval == "step" else length.steps / length.steps_per_epoch
    scheduler = _build_scheduler("scheduler", options, optimizer, total)
    if isinstance(scheduler, ReduceLROnPlateau):
        if interval == "step":
            raise InputError("ReduceLROnPlateau follows a metric of each epoch. Set scheduler.interval=epoch.")
        return Schedule(scheduler, interval, monitor or "val/mae")
    if monitor is not None:
        raise InputError("Only ReduceLROnPlateau follows a metric. Leave out scheduler.monitor.")
    return Schedule(scheduler, interval)


def _build_scheduler(key: str, section: Section, optimizer: Optimizer, total: float) -> LRScheduler:
    given: dict[str, object] = {"optimizer": optimizer}
    if "schedulers" in section:
        # SequentialLR and ChainedScheduler are made of others.
        given["schedulers"] = [
            _build_scheduler(f"{key}.schedulers.{index}", inner, optimizer, total)
            for index, inner in enumerate(section["schedulers"])
        ]
    parameters = inspect.signature(resolve(key, section)).parameters
    for option in _LENGTH_OPTIONS:
        if option in parameters and section.get(option) is None and "epochs" not in section:
            if not math.isfinite(total):
                raise InputError(f"The run has no end, so {key} needs a length. Set {key}.{option}, or max_epochs.")
            given[option] = max(1, math.ceil(total))
    return build(key, section, **given)


def _warm_cosine(optimizer: Optimizer, warmup: float, steps: float) -> LRScheduler:
    warmup_steps = max(1.0, warmup * steps) if math.isfinite(steps) else 1.0

    def share_of_peak(step: int) -> float:
        rise = min(1, (step + 1) / warmup_steps)
        cosine = math.cos(math.pi * min(step / steps, 1))
        return rise * ((1 + FINAL_SHARE) / 2 + (1 - FINAL_SHARE) / 2 * cosine)

    return LambdaLR(optimizer, share_of_peak)
