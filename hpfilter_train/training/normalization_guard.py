"""The callback that checks that a model's inputs are normalised."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from hpfilter_train.building import require_count
from hpfilter_train.data.sentinels import find_sentinel
from hpfilter_train.training.diagnosis import GuardError, agree, floats_in

FEWEST_CELLS, MOST_CELLS = 30, 200_000
_OURS = {"values": "observed", "covariates": "covariates_observed"}


class NormalizationGuard(Callback):
    """Checks each channel's observed cells in the first `batches` of training and of validation.

    Args:
        max_mean, min_std, max_std: The allowed statistics.
        sentinels: Look for a stand-in for missing values, such as -9999.
        keys: For a batch that is a mapping: the key of each input, and that of its mask (True = observed) or None.
            By default `values` and `observed`, or else the batch's first floating tensor. NaN is always unobserved.
        channel_axis: Where the inputs have their channels.
    """

    def __init__(
        self,
        max_mean: float = 3.0,
        min_std: float = 0.1,
        max_std: float = 10.0,
        batches: int = 5,
        sentinels: bool = True,
        keys: Mapping[str, str | None] | None = None,
        channel_axis: int = -1,
    ) -> None:
        require_count("callbacks.normalization.batches", batches)
        self.max_mean, self.min_std, self.max_std = float(max_mean), float(min_std), float(max_std)
        self.batches, self.sentinels, self.keys, self.channel_axis = batches, sentinels, keys, channel_axis
        self._seen: dict[str, list[dict[str, np.ndarray]]] = {"training": [], "validation": []}
        self._validated = self._saw_all = False

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if everything := getattr(getattr(trainer, "datamodule", None), "all_inputs", None):
            self._judge(trainer, pl_module, [self._cells(everything(), None)], "the training data")
            self._saw_all = True

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        seen = self._seen["training"]
        if len(seen) < self.batches:
            seen.append(self._cells(batch, MOST_CELLS))
            self._judge(trainer, pl_module, seen, f"training batch {batch_idx}")

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, *_: Any, **__: Any
    ) -> None:
        if not self._validated:
            self._seen["validation"].append(self._cells(batch, MOST_CELLS // 20))

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Judged together: validation batches come in order, so one alone may show only one season or site.
        if not self._validated:
            self._judge(trainer, pl_module, self._seen["validation"], "the validation data")
            self._seen["validation"], self._validated = [], not trainer.sanity_checking

    def _cells(self, batch: Any, most: int | None) -> dict[str, np.ndarray]:
        """Each input as `[cells, channels]`, NaN where unobserved."""
        inputs: dict[str, tuple[Tensor, Tensor | None]]
        if self.keys or (isinstance(batch, Mapping) and "values" in batch):
            keys = self.keys or {key: mask if mask in batch else None for key, mask in _OURS.items() if key in batch}
            inputs = {key: (batch[key], None if mask is None else batch[mask]) for key, mask in keys.items()}
        else:
            inputs = {"input": (floats[0], None)} if (floats := floats_in(batch)) else {}
        if not inputs:
            raise GuardError("NormalizationGuard finds no floating tensor in the batch. Name the input with keys=.")
        found = {}
        for key, (values, mask) in inputs.items():
            values = values.detach().float()
            if mask is not None:
                mask = mask.bool() if mask.ndim == values.ndim else mask.bool().unsqueeze(self.channel_axis)
                values = values.where(mask, np.nan)
            values = values[:, None] if values.ndim == 1 else values.movedim(self.channel_axis, -1).flatten(0, -2)
            cells = values.cpu().numpy()
            if most is not None and len(cells) > most:
                chosen = np.random.default_rng(0).integers(len(cells), size=most)
                cells = cells[np.union1d(chosen, np.flatnonzero(np.isinf(cells).any(1)))]
            found[key] = cells
        return found

    def _judge(
        self, trainer: Trainer, model: LightningModule, seen: Sequence[dict[str, np.ndarray]], where: str
    ) -> None:
        profile, problem = getattr(model, "profile", None), None
        for key in seen[0] if seen else ():
            for index, column in enumerate(np.concatenate([cells[key] for cells in seen]).T):
                name, original = f"{index} of {key!r}", None
                cells = column[~np.isnan(column)].astype(float)
                if hasattr(profile, "covariate_normalization") and profile is not None:
                    name = repr((profile.channels if key == "values" else profile.covariate_names)[index])
                    scaling = profile.normalization if key == "values" else profile.covariate_normalization
                    original = cells * scaling.scale[index] + scaling.shift[index]
                if problem is None and (found := self._problem(cells, original, where)):
                    problem = f"Channel {name} {found}"
        if message := agree(trainer, problem):
            raise GuardError(message)

    def _problem(self, cells: np.ndarray, original: np.ndarray | None, where: str) -> str | None:
        if infinite := np.isinf(cells).sum():
            return f"has {infinite} infinite values in {where} (allowed: none). Mark them as missing, with NaN."
        if len(cells) < FEWEST_CELLS or cells.min() == cells.max():
            return None
        mean, std = cells.mean(), cells.std()
        statistics = (
            f"mean {mean:.4g}, standard deviation {std:.4g} (allowed: |mean| ≤ {self.max_mean:g}, deviation "
            f"{self.min_std:g} to {self.max_std:g})"
        )
        # Once all the data have passed, what looks like a sentinel or too narrow in a batch is chance.
        if self.sentinels and not (self._saw_all and "batch" in where) and (stray := _stray(cells, original)):
            return (
                f"holds {stray} in {where}, far from all its other values: {statistics}. If it stands for a missing "
                "value, declare it (data.missing=VALUE). If it is real, set callbacks.normalization.sentinels=false."
            )
        # Without its tails, so that a few true outliers in a small batch raise no alarm.
        core = cells.clip(*np.quantile(cells, [0.025, 0.975]))
        peak = np.abs(cells - mean).max()
        if min(abs(mean), abs(core.mean())) > self.max_mean:
            option = "max_mean"
        elif core.std() > self.max_std:
            option = "max_std"
        elif not self._saw_all and std < self.min_std and peak < 10 * self.min_std and _is_bulky(cells, core):
            option = "min_std"
        else:
            return None
        return (
            f"is not normalised in {where}: {statistics}. Standardise it (data.normalize=standard), or widen "
            f"callbacks.normalization.{option} if this scale is intended."
        )


def _is_bulky(cells: np.ndarray, core: np.ndarray) -> bool:
    """False for a sparse or heavy-tailed channel, whose deviation one batch underestimates."""
    low, middle, high = np.quantile(cells, [0.25, 0.5, 0.75])
    return bool(core.std() > 0.8 * cells.std() and low < middle < high)


def _stray(cells: np.ndarray, original: np.ndarray | None) -> str | None:
    if original is not None:
        found = find_sentinel(original, tolerance=1e-5)
        return None if found is None else f"the value {found:g}"
    for extreme in (cells.min(), cells.max()):
        rest = cells[cells != extreme]
        repeated = len(rest) < len(cells) - 1
        if repeated and len(np.unique(rest)) >= FEWEST_CELLS // 2 and np.abs(rest - extreme).min() > 20 * np.ptp(rest):
            return f"the value {extreme:.4g}, {len(cells) - len(rest)} times,"
    return None
