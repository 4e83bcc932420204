"""How a run splits, masks and batches its data, and the sizes that it chooses where none is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpfilter_train.checks import require_choice, require_count
from hpfilter_train.data.gap_copies import GapCopies
from hpfilter_train.data.masking import Masking
from hpfilter_train.data.profile import FEATURES
from hpfilter_train.data.series import Series
from hpfilter_train.data.sites import Splitter
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.screening import named_rules
from hpfilter_train.training.limits import require_within_limits

SHORTEST_WINDOW = 4
# A batch without a given size holds about this many steps, and half as many at this many channels. A training step
# then costs about the same on any data.
BATCH_STEPS, HALVING_CHANNELS, FEWEST_WINDOWS, MOST_WINDOWS = 2400, 20, 3, 96
# An epoch without a given length has this many batches, and fewer for wider tables, whose steps cost more all the same.
USUAL_BATCHES = 100
# A window without a given size is a multiple of the gap length below which this share of the missing cells lie.
GAPS_PER_WINDOW, COVERED_SHARE, NARROWEST_WINDOW, WIDEST_WINDOW = 4, 0.9, 96, 512


@dataclass(frozen=True)
class TaskSettings:
    masking: Masking
    split: Splitter
    normalize: str
    window: int | None  # None suits it to the gaps
    batch_size: int | None  # None suits it to the window and the channels
    steps_per_epoch: int | None  # None suits it to the channels
    validation_cells: int
    seed: int
    kind: object = None  # as for `fill`
    bounds: object = None
    reject: object = None
    margin: int | None = None
    blend_rounds: int = 0
    num_workers: int = 0
    features: Sequence[str] = ()

    def __post_init__(self) -> None:
        require_count("seed", self.seed, 0)
        require_choice(spelled("normalize"), self.normalize, ("standard", "none"))
        if self.window is not None:
            require_count(spelled("window"), self.window, SHORTEST_WINDOW)
        if not isinstance(self.features, list | tuple):
            raise InputError(f"{spelled('features')} is {self.features!r}. Give a list, such as [cycles,stations].")
        for name in self.features:
            require_choice(f"An entry of {spelled('features')}", name, FEATURES)
        if self.batch_size is not None:
            require_count(spelled("batch_size"), self.batch_size)
        if self.steps_per_epoch is not None:
            require_count(spelled("steps_per_epoch"), self.steps_per_epoch)
        require_count(spelled("validation_cells"), self.validation_cells)
        require_count(spelled("blend_rounds"), self.blend_rounds, 0)
        require_count(spelled("num_workers"), self.num_workers, 0)
        named_rules(self.reject)
        if self.margin is not None:
            require_count(spelled("margin"), self.margin, 0)
        require_within_limits({"data": vars(self), "seed": self.seed})

    def window_for(self, train: Series) -> int:
        if self.window is not None:
            return self.window
        if "position" in self.features:
            return max(train.values.shape[1], SHORTEST_WINDOW)
        lengths = np.sort(GapCopies.of(train.observed, rate=0).length)
        usual = lengths[np.searchsorted(lengths.cumsum(), COVERED_SHARE * lengths.sum())] if len(lengths) else 0
        return int(np.clip(GAPS_PER_WINDOW * usual, NARROWEST_WINDOW, WIDEST_WINDOW))

    def batches_per_epoch(self, channels: int) -> int:
        if self.steps_per_epoch is not None:
            return self.steps_per_epoch
        return round(USUAL_BATCHES * min(1, HALVING_CHANNELS / channels) ** 0.5)

    def windows_per_batch(self, steps: int, channels: int) -> int:
        if self.batch_size is not None:
            return self.batch_size
        return int(np.clip(BATCH_STEPS / (1 + channels / HALVING_CHANNELS) / steps, FEWEST_WINDOWS, MOST_WINDOWS))
