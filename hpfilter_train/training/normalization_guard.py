"""The callback that checks that a model's inputs are normalised."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from hpfilter_train.checks import require_count
from hpfilter_train.data.sentinels import find_sentinel
from hpfilter_train.errors import spelled
from hpfilter_train.training.datamodule import ReconstructionData
from hpfilter_train.training.diagnosis import GuardError, floats_in, message_of_any_rank
from hpfilter_train.training.module import ReconstructionModule

# A channel with fewer observed cells is not judged.
FEWEST_CELLS = 30
# Of each batch. Validation may have many batches, and all are kept.
MOST_TRAINING_CELLS = 200_000
MOST_VALIDATION_CELLS = 10_000
# The share of the cells at either end that is clipped, so that a few true outliers in a small batch raise no alarm.
TAIL = 0.025
# A missing-value code lies this many times the range of all other values away from them.
SENTINEL_DISTANCE = 20
# A channel is not too narrow if any cell lies this many times `min_std` from the mean.
WIDE_PEAK = 10
# A channel is heavy-tailed if clipping its tails leaves less than this share of its deviation.
CORE_SHARE = 0.8
_OUR_MASKS = {"values": "observed", "covariates": "covariates_observed"}

# For each input of a batch, `[cells, channels]` with NaN where unobserved.
_Inputs = dict[str, np.ndarray]


@dataclass(frozen=True)
class _Channel:
    name: str
    cells: np.ndarray  # the observed ones
    original: np.ndarray | None = None  # the same in the data's own units, if the model knows those


def _option(name: str, value: object = None) -> str:
    return spelled(name, value, section="callbacks.normalization")


class NormalizationGuard(Callback):
    """Checks each channel's observed cells in the first `batches` of training and of validation.

    Args:
        max_mean, min_std, max_std: The allowed statistics.
        sentinels: Look for a missing-value code, such as -9999.
        keys: For a batch that is a mapping: the key of each input, and that of its mask (True = observed) or None.
            By default `values` and `observed`, or else the batch's first floating tensor. NaN is always unobserved.
        channel_axis: Where the inputs have their channels.

    >>> import numpy as np
    >>> from lightning.pytorch import Trainer
    >>> from hpfilter_train.training import GuardError, NormalizationGuard, ReconstructionData, ReconstructionModule
    >>> data = ReconstructionData(2400 + 800 * np.sin(np.arange(300) / 5), normalize="none")
    >>> trainer = Trainer(callbacks=[NormalizationGuard()], max_steps=2, barebones=True)
    >>> try:
    ...     trainer.fit(ReconstructionModule.for_data(data), data)
    ... except GuardError as error:
    ...     print(error)
    Channel 'channel0' is not normalised in the training data: ...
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
        require_count(_option("batches"), batches)
        self.max_mean = float(max_mean)
        self.min_std = float(min_std)
        self.max_std = float(max_std)
        self.batches = batches
        self.sentinels = sentinels
        self.keys = keys
        self.channel_axis = channel_axis
        self._training: list[_Inputs] = []
        self._validation: list[_Inputs] = []
        self._validated = False
        # Once all the training data have passed, what looks like a sentinel or too narrow in a batch is chance.
        self._saw_all = False

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        data = trainer.datamodule  # type: ignore[attr-defined]
        if isinstance(data, ReconstructionData):
            self._check(trainer, [self._inputs(data.all_inputs(), None)], "the training data", self.sentinels)
            self._saw_all = True

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: object, batch_idx: int) -> None:
        if len(self._training) < self.batches:
            self._training.append(self._inputs(batch, MOST_TRAINING_CELLS))
            self._check(trainer, self._training, f"training batch {batch_idx}", self.sentinels and not self._saw_all)

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: object, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if not self._validated:
            self._validation.append(self._inputs(batch, MOST_VALIDATION_CELLS))

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Judged together: validation batches come in order, so one alone may show only one season or site.
        if not self._validated:
            self._check(trainer, self._validation, "the validation data", self.sentinels)
            self._validation = []
            self._validated = not trainer.sanity_checking

    def _inputs(self, batch: Any, most: int | None) -> _Inputs:
        keys = self.keys
        if not keys and isinstance(batch, Mapping) and "values" in batch:
            keys = {key: mask if mask in batch else None for key, mask in _OUR_MASKS.items() if key in batch}
        if keys:
            return {key: self._cells(batch[key], batch[mask] if mask else None, most) for key, mask in keys.items()}
        floats = floats_in(batch)
        if not floats:
            raise GuardError("NormalizationGuard finds no floating tensor in the batch. Name the input with keys=.")
        return {"input": self._cells(floats[0], None, most)}

    def _cells(self, values: Tensor, mask: Tensor | None, most: int | None) -> np.ndarray:
        values = values.detach().float()
        if mask is not None:
            if mask.ndim != values.ndim:
                mask = mask.unsqueeze(self.channel_axis)
            values = values.where(mask.bool(), np.nan)
        values = values[:, None] if values.ndim == 1 else values.movedim(self.channel_axis, -1).flatten(0, -2)
        cells = values.cpu().numpy()
        if most is None or len(cells) <= most:
            return cells
        sampled = np.random.default_rng(0).integers(len(cells), size=most)
        infinite = np.flatnonzero(np.isinf(cells).any(1))
        return cells[np.union1d(sampled, infinite)]

    def _check(self, trainer: Trainer, seen: Sequence[_Inputs], where: str, sentinels: bool) -> None:
        problem = None
        for channel in _channels(trainer.lightning_module, seen):
            if found := self._problem(channel, where, sentinels):
                problem = f"Channel {channel.name} {found}"
                break
        if message := message_of_any_rank(trainer, problem):
            raise GuardError(message)

    def _problem(self, channel: _Channel, where: str, sentinels: bool) -> str | None:
        cells = channel.cells
        if infinite := np.isinf(cells).sum():
            return f"has {infinite} infinite values in {where} (allowed: none). Mark them as missing, with NaN."
        if len(cells) < FEWEST_CELLS or cells.min() == cells.max():
            return None
        statistics = (
            f"mean {cells.mean():.4g}, standard deviation {cells.std():.4g} (allowed: |mean| ≤ {self.max_mean:g}, "
            f"deviation {self.min_std:g} to {self.max_std:g})"
        )
        if sentinels and (sentinel := _sentinel_in(channel)):
            return (
                f"holds {sentinel} in {where}, far from all its other values: {statistics}. If it stands for a missing "
                f"value, declare it with {spelled('missing', 'VALUE')}. If it is real, set "
                f"{_option('sentinels', False)}."
            )
        if limit := self._broken_limit(cells):
            return (
                f"is not normalised in {where}: {statistics}. Standardise it ({spelled('normalize', 'standard')}), or "
                f"widen {_option(limit)} if this scale is intended."
            )
        return None

    def _broken_limit(self, cells: np.ndarray) -> str | None:
        core = cells.clip(*np.quantile(cells, [TAIL, 1 - TAIL]))
        if min(abs(cells.mean()), abs(core.mean())) > self.max_mean:
            return "max_mean"
        if core.std() > self.max_std:
            return "max_std"
        peak = np.abs(cells - cells.mean()).max()
        narrow = cells.std() < self.min_std and peak < WIDE_PEAK * self.min_std
        if narrow and not self._saw_all and _is_light_tailed(cells, core):
            return "min_std"
        return None


def _channels(model: LightningModule, seen: Sequence[_Inputs]) -> Iterator[_Channel]:
    for key in seen[0] if seen else ():
        columns = np.concatenate([inputs[key] for inputs in seen]).T
        for index, column in enumerate(columns):
            cells = column[~np.isnan(column)].astype(float)
            if not isinstance(model, ReconstructionModule):
                yield _Channel(f"{index} of {key!r}", cells)
                continue
            profile = model.profile
            names = profile.channels if key == "values" else profile.covariate_names
            scaling = profile.normalization if key == "values" else profile.covariate_normalization
            yield _Channel(repr(names[index]), cells, cells * scaling.scale[index] + scaling.shift[index])


def _is_light_tailed(cells: np.ndarray, core: np.ndarray) -> bool:
    """False for a sparse or heavy-tailed channel, whose deviation one batch underestimates."""
    low, middle, high = np.quantile(cells, [0.25, 0.5, 0.75])
    return bool(core.std() > CORE_SHARE * cells.std() and low < middle < high)


def _sentinel_in(channel: _Channel) -> str | None:
    """A description of the value that looks like a missing-value code, if there is one."""
    if channel.original is not None:
        # The tolerance allows for the way through float32.
        found = find_sentinel(channel.original, tolerance=1e-5)
        return None if found is None else f"the value {found:g}"
    cells = channel.cells
    for extreme in (cells.min(), cells.max()):
        rest = cells[cells != extreme]
        repeats = len(cells) - len(rest)
        varied = len(np.unique(rest)) >= FEWEST_CELLS // 2
        if repeats > 1 and varied and np.abs(rest - extreme).min() > SENTINEL_DISTANCE * np.ptp(rest):
            return f"the value {extreme:.4g}, {repeats} times,"
    return None
