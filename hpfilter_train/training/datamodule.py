"""The batches that Lightning trains, validates, tests and predicts on."""

from __future__ import annotations

import json
import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule

from hpfilter_train.building import Section, build
from hpfilter_train.data.batch import Batch, to_batch, to_device
from hpfilter_train.data.batching import CPU, series_per_batch
from hpfilter_train.data.masking import Masking
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import CellSplit, DateSplit, Holdout, Split, TimeSplit
from hpfilter_train.errors import spelled
from hpfilter_train.models.guide import Guide
from hpfilter_train.training.module import ReconstructionModule
from hpfilter_train.training.parts import built_in, section_of
from hpfilter_train.training.rounds import blend_of, without_the_blend_s_warnings
from hpfilter_train.training.streaming import stacked
from hpfilter_train.training.task import Task, TaskSettings, TrainingSource, call_data_target
from hpfilter_train.training.transfer import as_input, in_order_of

# Longer series are scored in pieces of this many steps.
LONGEST_SCORED = 1024
# Beside the blend, one batch in this many goes without it, so that the network can also fill by itself.
ALONE_EVERY = 4


class ReconstructionData(LightningDataModule):
    """Series with held-out cells for validation and test, and freshly masked windows of the rest for training.

    Args:
        data: A path; a pandas, xarray or NumPy object, as `fill` takes them; or a torch Dataset with one series in
            each item, which is streamed.
        window: The steps in a training sample.
        batch_size: The samples in a batch. None takes fewer the more channels there are.
        masking: What training hides: the name of a config in the `masking` group, or a masking.
        split: What is held out. By default `CellSplit()`; `DateSplit()` suits images.
        normalize: `standard` or `none`.
        validation_cells: About how many cells are looked at after each epoch. The test looks at all.
        seed: Of the windows and masks. The held-out cells do not depend on it.
        kind, bounds: What each channel measures, and its limits, as for `fill`. The model remembers them.
        blend_rounds: Above 0, the network learns to correct the fill without training, on this many masks.
        earlier: For fine-tuning: the profile of a model whose weights must fit the model for these data.
        options: The reader options of `fill`, `times` for an array, and `max_series` to use a fixed sample.

    >>> import numpy as np
    >>> waves = np.sin(np.arange(500)[:, None] / [5, 9])
    >>> data = ReconstructionData(waves, window=48, batch_size=8)
    >>> batch = next(iter(data.train_dataloader()))
    >>> list(batch["values"].shape)
    [8, 48, 2]
    """

    def __init__(
        self,
        data: object,
        *,
        window: int = 96,
        batch_size: int | None = 32,
        steps_per_epoch: int = 100,
        masking: str | Masking = "mixed",
        split: Callable[[Series], Split] | None = None,
        normalize: str = "standard",
        validation_cells: int = 250_000,
        seed: int = 0,
        kind: object = None,
        bounds: object = None,
        blend_rounds: int = 0,
        earlier: Profile | None = None,
        **options: object,
    ) -> None:
        super().__init__()
        self.settings = TaskSettings(
            masking=build("masking", built_in("masking", masking)) if isinstance(masking, str) else masking,
            split=split or CellSplit(),
            normalize=normalize,
            window=window,
            batch_size=batch_size,
            steps_per_epoch=steps_per_epoch,
            validation_cells=validation_cells,
            seed=seed,
            kind=kind,
            bounds=bounds,
            blend_rounds=blend_rounds,
        )
        self._source = TrainingSource.of(data, options, neighbours=blend_rounds > 0)
        self._file_options = _file_options(data, options)
        self.task = Task.new(self._source, self.settings, earlier)
        self._warn_of_shared_dates()

    @classmethod
    def from_config(cls, config: Section, earlier: Profile | None = None) -> ReconstructionData:
        """The data of a run. `earlier` is the profile of the weights that it starts from."""
        # The settings come first, since reading may take long.
        settings = TaskSettings.from_config(config)
        return cls(call_data_target(config), earlier=earlier, **vars(settings))

    def _warn_of_shared_dates(self) -> None:
        stream = self._source.stream
        if stream is not None and stream.has_more and isinstance(self.settings.split, DateSplit | TimeSplit):
            warnings.warn(
                f"The dates are held out only in the {len(stream.sample)} series that are scored, and training sees "
                f"them in the Dataset's others. If the series share their noise, the errors look too small. Set "
                f"{spelled('split')} to a CellSplit or a SeriesSplit to score what this can measure.",
                stacklevel=3,
            )

    @property
    def profile(self) -> Profile:
        """The channels, the time step and the normalisation."""
        return self.task.profile

    def description(self) -> dict[str, Any]:
        """The `data` and `masking` sections that a checkpoint records."""
        data = {"window": self.settings.window, "split": section_of(self.settings.split), **self._file_options}
        data["blend_rounds"] = self.settings.blend_rounds
        return {"data": data, "masking": section_of(self.settings.masking)}

    def setup(self, stage: str) -> None:
        module = self.trainer.lightning_module if self.trainer else None
        if isinstance(module, ReconstructionModule):
            self.task = self.task_for(module.profile)

    def task_for(self, profile: Profile) -> Task:
        """A model that was built for other data must get these in its own channel order and normalisation."""
        if profile.to_plain() == self.profile.to_plain():
            return self.task
        return Task.for_model(self._source, self.settings, profile)

    def train_dataloader(self) -> Iterable[Batch]:
        return _Batches(self.settings.steps_per_epoch, self.training_batch)

    def training_batch(self, index: int) -> Batch:
        """A function of the seed, epoch, rank and index alone, so that a resumed run sees the same batches."""
        epoch = 0
        if self.trainer is not None and not self.trainer.overfit_batches:  # type: ignore[attr-defined]
            epoch = self.trainer.current_epoch
        rng = np.random.default_rng([self.settings.seed, epoch, self._rank, index])
        if self.task.on_blend is None or index % ALONE_EVERY == 1:
            return self.task.sampler(rng)
        return self.task.on_blend.sampler(rng)

    def val_dataloader(self) -> Iterable[Batch]:
        on_blend = self.task.on_blend
        holdout = self.task.validation if on_blend is None else on_blend.validation.as_input(self.profile)
        return self._scored(holdout.thinned(self.settings.validation_cells))

    def test_dataloader(self) -> Iterable[Batch]:
        if self.task.on_blend is None:
            return self._scored(self.task.test)
        series = self.task.split.test.series
        with without_the_blend_s_warnings():
            guide = Guide.learn(blend_of(series), series)
        assert guide is not None, "the test series hold all that the validation series do"
        return self._scored(Holdout(guide.as_input(self.profile), self.task.test.target))

    def predict_dataloader(self) -> Iterable[Batch]:
        """Whole series with all their observations, in order. Several ranks take the batches in turn."""
        own_groups = islice(self._groups(), self._rank, None, self._ranks)
        return map(self._whole, own_groups)

    def _groups(self) -> Iterator[Series]:
        series = self._source.series
        size = series_per_batch(series.values.shape[1], series.values.shape[2], self._device)
        if self._source.stream is None:
            for start in range(0, len(series), size):
                yield series.take(slice(start, start + size))
            return
        singles = iter(self._source.stream)
        while group := list(islice(singles, size)):
            yield stacked(group)

    def _whole(self, series: Series) -> Batch:
        measured = in_order_of(self.profile, series).values
        return to_batch(as_input(self.profile, series)) | {"measured": torch.tensor(measured, dtype=torch.float64)}

    def _scored(self, holdout: Holdout) -> Iterable[Batch]:
        holdout = holdout.in_windows(LONGEST_SCORED)
        count, steps, channels = holdout.target.shape
        # Every rank needs as many batches.
        rounds = math.ceil(count / (series_per_batch(steps, channels, self._device) * self._ranks))
        shares = np.array_split(np.arange(count), rounds * self._ranks)[self._rank :: self._ranks]
        return _Batches(rounds, partial(_scored_batch, holdout, shares))

    @property
    def _rank(self) -> int:
        return self.trainer.global_rank if self.trainer else 0

    @property
    def _ranks(self) -> int:
        return self.trainer.world_size if self.trainer else 1

    @property
    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else CPU

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return to_device(batch, device)

    def all_inputs(self) -> Batch:
        """For the normalisation guard, since one stray value may be in none of the first batches."""
        return to_batch(self.task.sampler.series)

    def series_label(self, row: int) -> str:
        """For the loss guard: the name of a row of a training batch's `series`."""
        return self.task.sampler.label(row)


def _file_options(data: object, options: dict[str, object]) -> dict[str, Any]:
    """The path and how it was read, in plain containers. The model reads other files in the same way."""
    if not isinstance(data, str | os.PathLike):
        return {}
    path = Path(data).expanduser().absolute()
    return json.loads(json.dumps({"path": path, **options}, default=str))


def _scored_batch(holdout: Holdout, shares: list[np.ndarray], index: int) -> Batch:
    if len(shares[index]):
        part = holdout.take(shares[index])
        return to_batch(part.series, part.target)
    # A rank that has no series left gets a batch that scores nothing.
    part = holdout.take(slice(1))
    return to_batch(part.series, np.full_like(part.target, np.nan))


class _Batches:
    """Makes each batch when it is due. It is no DataLoader, which Lightning would divide among the ranks again."""

    def __init__(self, count: int, make: Callable[[int], Batch]) -> None:
        self._count = count
        self._make = make

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Batch]:
        return map(self._make, range(self._count))
