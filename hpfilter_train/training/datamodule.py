"""The batches that Lightning trains, validates, tests and predicts on."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader, DistributedSampler

from hpfilter_train.building import Section, build
from hpfilter_train.data.batch import Batch, to_batch, to_device
from hpfilter_train.data.batching import CPU, series_per_batch
from hpfilter_train.data.masking import Masking
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import CellSplit, Holdout, Split
from hpfilter_train.filling.screening import named_rules
from hpfilter_train.io.loaders import listed_paths, require_separate_files
from hpfilter_train.io.options import PATH_KEYS
from hpfilter_train.training.data_config import call_data_target, held_out_data, settings_in
from hpfilter_train.training.parts import built_in, section_of
from hpfilter_train.training.settings import TaskSettings
from hpfilter_train.training.source import TrainingSource
from hpfilter_train.training.streaming import SeriesStream
from hpfilter_train.training.task import Task
from hpfilter_train.training.transfer import as_input, in_order_of
from hpfilter_train.training.windows import NewNumbersEachEpoch, TrainingBatches

# Longer series are scored in pieces of this many steps.
LONGEST_SCORED = 1024


@runtime_checkable
class HasProfile(Protocol):
    profile: Profile


class ReconstructionData(LightningDataModule):
    """Series with held-out cells for validation and test, and freshly masked windows of the rest for training.

    Args:
        data: A path, or a list of sites' paths; a pandas, xarray or NumPy object, as `fill` takes them; or a torch
            Dataset with one series in each item, which is streamed.
        validation, test: Other sites, which are held out whole. By default `split` takes these parts from `data`.
        window: The steps in a training sample. None suits it to the length of the gaps.
        batch_size: The samples in a batch. None takes fewer the more channels there are.
        masking: What training hides: the name of a config in the `masking` group, or a masking.
        split: What is held out. By default `CellSplit()`; `DateSplit()` suits images.
        normalize: `standard` or `none`.
        validation_cells: About how many cells are looked at after each epoch. The test looks at all.
        seed: Of the windows and masks. The held-out cells do not depend on it.
        kind, bounds: What each channel measures, and its limits, as for `fill`. The model remembers them.
        reject, margin: The readings to screen out, as for `fill`.
        blend_rounds: The validation folds on which the network is stacked with the blend. With 0 it fills alone.
        num_workers: The processes that draw and mask the training batches.
        features: What the network gets beyond its window: any of `cycles`, `stations` and `position`.
        earlier: For fine-tuning: the profile of a model whose weights must fit the model for these data.
        options: The reader options of `fill`, `times` for an array, and `max_series` to use a fixed sample.

    >>> import numpy as np
    >>> from hpfilter_train.training import ReconstructionData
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
        validation: object = None,
        test: object = None,
        window: int | None = 96,
        batch_size: int | None = 32,
        steps_per_epoch: int | None = 100,
        masking: str | Masking = "mixed",
        split: Callable[[Series], Split] | None = None,
        normalize: str = "standard",
        validation_cells: int = 250_000,
        seed: int = 0,
        kind: object = None,
        bounds: object = None,
        reject: object = None,
        margin: int | None = None,
        blend_rounds: int = 0,
        num_workers: int = 0,
        features: Sequence[str] = (),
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
            reject=reject,
            margin=margin,
            blend_rounds=blend_rounds,
            num_workers=num_workers,
            features=features,
        )
        paths = dict(zip(PATH_KEYS, map(listed_paths, (data, validation, test)), strict=True))
        require_separate_files([path for own in paths.values() for path in own])
        source = TrainingSource.of(data, options, neighbours=blend_rounds > 0)
        source = source.holding_out({"validation": validation, "test": test}, options, blend_rounds > 0)
        self._source = source.screened(self.settings)
        self._file_options = _file_options(paths, options)
        self.task = Task.new(self._source, self.settings, earlier)

    @classmethod
    def from_config(cls, config: Section, earlier: Profile | None = None) -> ReconstructionData:
        """The data of a run. `earlier` is the profile of the weights that it starts from."""
        # The settings come first, since reading may take long.
        settings = settings_in(config)
        held = held_out_data(config)
        data = call_data_target(config)
        return cls(data, validation=held.get("validation"), test=held.get("test"), earlier=earlier, **vars(settings))

    @property
    def profile(self) -> Profile:
        """The channels, the time step and the normalisation."""
        return self.task.profile

    def checksum(self) -> str:
        """The SHA-256 of the series as they were read, and so the same in any format. Of a stream, its sample's."""
        digest = hashlib.sha256()
        for role, series in ((b"", self._source.series), (b"v", self._source.validation), (b"t", self._source.test)):
            if series is None:
                continue
            digest.update(role + repr((list(map(str, series.channels)), series.values.shape)).encode())
            dates = None if series.dates is None else series.dates.astype("datetime64[ms]")
            for array in (series.values, series.covariates, series.times * series.step.size, dates, series.sites):
                if array is not None:
                    # A NaN has many bit patterns.
                    digest.update(np.nan_to_num(array.astype("<f8"), nan=np.inf).tobytes())
        return digest.hexdigest()

    def description(self) -> dict[str, object]:
        """The `data` and `masking` sections that a checkpoint records."""
        data = {"window": self.task.windows.window, "split": section_of(self.settings.split), **self._file_options}
        data |= {"blend_rounds": self.settings.blend_rounds, "num_workers": self.settings.num_workers}
        if rules := named_rules(self.settings.reject):
            data["reject"] = rules
        if self.settings.margin:
            data["margin"] = self.settings.margin
        return {"data": data, "masking": section_of(self.settings.masking)}

    def setup(self, stage: str) -> None:
        module = self.trainer.lightning_module if self.trainer else None
        if isinstance(module, HasProfile):
            self.task = self.task_for(module.profile)

    def task_for(self, profile: Profile) -> Task:
        """A model that was built for other data must get these in its own channel order and normalisation."""
        if profile.to_plain() == self.profile.to_plain():
            return self.task
        return Task.for_model(self._source, self.settings, profile)

    def train_dataloader(self) -> DataLoader[Batch]:
        count = self.settings.batches_per_epoch(len(self.profile.channels))
        batches = TrainingBatches(self.task.windows, self.settings.seed, count * self._ranks)
        numbers = NewNumbersEachEpoch(batches, self._ranks, self._rank, shuffle=False)
        # Lightning tells the sampler the epoch only after workers have drawn a resumed run's first batches.
        numbers.set_epoch(self.trainer.current_epoch if self.trainer else 0)
        workers = self.settings.num_workers
        # Workers that ended with each epoch would read an IterableDataset from its start again.
        return DataLoader(batches, None, sampler=numbers, num_workers=workers, persistent_workers=workers > 0)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._scored(self.task.validation.thinned(self.settings.validation_cells))

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._scored(self.task.test)

    def predict_dataloader(self) -> DataLoader[Batch]:
        """Whole series with all their observations, in order."""
        series, stream = self._source.series, self._source.stream
        size = series_per_batch(series.values.shape[1], series.values.shape[2], self._device)
        if stream is not None:
            return DataLoader(stream.dataset, batch_size=size, collate_fn=partial(self._streamed_whole, stream))
        # All are prepared together, since stations help each other.
        rows: Any = np.arange(len(series))
        return DataLoader(rows, batch_size=size, collate_fn=partial(_whole, *self._measured_and_prepared(series)))

    def _measured_and_prepared(self, series: Series) -> tuple[np.ndarray, Series]:
        return in_order_of(self.profile, series).values, as_input(self.profile, series)

    def _streamed_whole(self, stream: SeriesStream, items: list[object]) -> Batch:
        return _whole(*self._measured_and_prepared(stream.collate(items)), list(range(len(items))))

    def _scored(self, holdout: Holdout) -> DataLoader[Batch]:
        holdout = holdout.in_windows(LONGEST_SCORED)
        count, steps, channels = holdout.target.shape
        # As many batches for each rank, or the sampler would repeat series and their cells would count twice.
        per_rank = math.ceil(count / (series_per_batch(steps, channels, self._device) * self._ranks))
        groups: Any = [rows.tolist() for rows in np.array_split(np.arange(count), per_rank * self._ranks)]
        own = DistributedSampler[int](groups, self._ranks, self._rank, shuffle=False)
        return DataLoader(groups, batch_size=None, sampler=own, collate_fn=partial(_scored_batch, holdout))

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
        return to_batch(self.task.windows.series)

    def series_label(self, row: int) -> str:
        """For the loss guard: the name of a row of a training batch's `series`."""
        return self.task.windows.label(row)


def _file_options(paths: dict[str, list[str]], options: dict[str, object]) -> dict[str, object]:
    """The paths and how they were read, in plain containers. The model reads other files in the same way."""
    if not paths["path"]:
        return {}
    absolute = {key: [Path(path).expanduser().absolute() for path in own] for key, own in paths.items() if own}
    named = {key: own[0] if len(own) == 1 else own for key, own in absolute.items()}
    return json.loads(json.dumps({**named, **options}, default=str))


def _whole(measured: np.ndarray, prepared: Series, rows: list[int]) -> Batch:
    return to_batch(prepared.take(np.array(rows))) | {"measured": torch.tensor(measured[rows], dtype=torch.float64)}


def _scored_batch(holdout: Holdout, rows: Sequence[int]) -> Batch:
    if rows:
        part = holdout.take(np.array(rows))
        return to_batch(part.series, part.target)
    # A rank that has no series left gets a batch that scores nothing.
    part = holdout.take(slice(1))
    return to_batch(part.series, np.full_like(part.target, np.nan))
