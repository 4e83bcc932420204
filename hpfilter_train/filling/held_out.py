"""The cells on which `evaluate` scores: those that the default experiments test on, or else a run's own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpfilter_train.checks import require_fraction
from hpfilter_train.data.derived import find_derived, with_gaps_in_totals
from hpfilter_train.data.normalization import Normalization
from hpfilter_train.data.series import Series
from hpfilter_train.data.sites import Splitter, series_per_site
from hpfilter_train.data.splits import (
    CellSplit,
    CloudSplit,
    DateSplit,
    OwnGapSplit,
    SeriesSplit,
    Split,
    TimeSplit,
    TooFewCells,
    nested,
)
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.reading import paths_of_run, role_in_run
from hpfilter_train.io.problems import reading
from hpfilter_train.io.samples import training_sample
from hpfilter_train.io.source import Source
from hpfilter_train.methods.kinds.estimates import encode_series
from hpfilter_train.models.trained import TrainedModel

# As in configs/data/_file.yaml, configs/split/clouds.yaml and configs/split/own_gaps.yaml.
MOST_SERIES, DATE_RATE, CELL_RATE = 5000, 0.2, 0.06
# In standard deviations: no more than rounding.
SAME_STATISTICS = 1e-6
_SPLITS = {
    f"hpfilter_train.data.{kind.__name__}": kind
    for kind in (CellSplit, CloudSplit, DateSplit, OwnGapSplit, SeriesSplit, TimeSplit)
}


@dataclass(frozen=True)
class Design:
    """Which series of a file are read, and which of their cells are hidden."""

    most: int | None
    neighbours: bool
    splitter: Splitter
    order: tuple[int, ...]  # in which the splitter gets the channels

    @classmethod
    def usual(cls, source: Source, most: int | None, rate: float | None) -> Design:
        """It follows the file's own order of channels, so that a model's order changes no cell."""
        if rate is not None:
            require_fraction(spelled("rate"), rate)
        splitter: Splitter = OwnGapSplit(rate or CELL_RATE)
        if source.is_image:
            splitter = CloudSplit(max(3, round(1 / (rate or DATE_RATE))))
        places = [list(source.names).index(name) for name in source.channels]
        return cls(
            _if_fewer(most or MOST_SERIES, source), source.is_image, splitter, tuple(np.argsort(places).tolist())
        )

    def read(self, source: Source) -> Series:
        with reading("the data"):
            return training_sample(source, self.most, self.neighbours)

    def split(self, series: Series) -> Split:
        try:
            if list(self.order) == sorted(self.order):
                return self.splitter(series)
            split = self.splitter(replace(series, values=series.values[..., self.order]))
            return nested(
                series, *(part.hidden[..., np.argsort(self.order)] for part in (split.validation, split.test))
            )
        except TooFewCells as error:
            raise InputError("The data have too few observations to hide some of them. Give a longer file.") from error


def _if_fewer(most: int | None, source: Source) -> int | None:
    """So that limits which take in all series compare as equal."""
    return None if len(source) <= (most or 0) else most


def _is_first(model: TrainedModel, path: str) -> bool:
    return paths_of_run(model, "path")[0] == str(Path(path).expanduser().absolute())


def design_of_run(model: TrainedModel, source: Source, path: str) -> Design | None:
    """The run's own, if it has trained on these data and kept test cells in them."""
    data = model.config["data"]
    options = dict(data["split"])
    kind = _SPLITS.get(options.pop("_target_"))
    if kind is None or data.get("test_path"):
        return None
    sites = max(1, len(paths_of_run(model, "path")))
    most = _if_fewer(series_per_site(data.get("max_series", MOST_SERIES), sites), source)
    neighbours = bool(data["blend_rounds"]) and source.is_image
    design = Design(most, neighbours, kind(**options), tuple(range(len(source.channels))))
    if sites > 1 or data.get("validation_path"):
        # A split by series is drawn over all sites together, and one by dates follows the sites that come before.
        is_alone = sites == 1 or (
            kind is not SeriesSplit and (not issubclass(kind, DateSplit) or _is_first(model, path))
        )
        return design if is_alone and role_in_run(model, path) == "path" else None
    series = design.read(source)
    try:
        train = with_gaps_in_totals(design.split(series).train, find_derived(series))
    except InputError:
        return None
    found = Normalization.fit(encode_series(train, model.profile.quantities).values)
    trained = model.profile.normalization
    differences = np.abs([found.mean - trained.mean, found.std - trained.std]) / trained.std
    return design if differences.max() < SAME_STATISTICS else None
