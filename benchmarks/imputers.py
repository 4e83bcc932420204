"""Other libraries' ways to fill without training, as Methods. They take series that share their dates."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from hpfilter_train.methods import Context, Estimate, Series
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.scaling import Scaling

DONORS = 20
# With more columns than this, the series are the rows of the table, and their dates the columns.
MOST_COLUMNS = 400


class _Untrained:
    context = Context.ALL

    def fit(self, series: Series) -> "_Untrained":
        return self


def _wide(series: Series) -> np.ndarray:
    return series.values.transpose(1, 0, 2).reshape(series.values.shape[1], -1)


def _estimate(wide: np.ndarray, series: Series) -> Estimate:
    return Estimate(wide.reshape(len(wide), len(series), -1).transpose(1, 0, 2))


def _phases(series: Series) -> np.ndarray:
    """`[T, 3]`: how far the day, the week and the year have come."""
    days = (series.dates - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    return days[:, None] / [1, 7, 365.2425] % 1


class Iterative(_Untrained):
    """scikit-learn's IterativeImputer, with its Bayesian ridge on 20 other columns or calendar terms."""

    def predict(self, series: Series) -> Estimate:
        imputer = IterativeImputer(n_nearest_features=DONORS, max_iter=4, keep_empty_features=True, random_state=0)
        count, _, channels = series.values.shape
        if count * channels > MOST_COLUMNS:
            # Pixels share a scale, but countries do not.
            scaling = Scaling.of(series.values, axis=1)
            given = series.values if series.positions is not None else scaling.apply(series.values).astype(float)
            filled = imputer.fit_transform(given.reshape(count, -1)).reshape(given.shape)
            if series.positions is None:
                filled = filled * scaling.spread + scaling.centre
            # It has nothing for a date that no series shows.
            return Estimate(np.where(series.observed.any(axis=0), filled, Linear().predict(series).mean))
        wide, angles = _wide(series), 2 * np.pi * _phases(series)
        mean, std = np.nanmean(wide, axis=0), np.nanstd(wide, axis=0) + 1e-12
        filled = imputer.set_params(skip_complete=True).fit_transform(
            np.c_[(wide - mean) / std, np.cos(angles), np.sin(angles)]
        )
        return _estimate(filled[:, : wide.shape[1]] * std + mean, series)


class BoostedTrees(_Untrained):
    """scikit-learn's HistGradientBoostingRegressor on the 20 most correlated columns, the calendar and the time."""

    @staticmethod
    def suits(series: Series) -> bool:
        return series.positions is None and len(series) * len(series.channels) <= MOST_COLUMNS

    def predict(self, series: Series) -> Estimate:
        wide = _wide(series)
        likeness = pd.DataFrame(wide).corr().abs().fillna(0).to_numpy() - 2 * np.eye(wide.shape[1])
        filled = wide.copy()
        for column, target in enumerate(wide.T):
            gaps = np.isnan(target)
            if gaps.all() or not gaps.any():
                continue
            donors = wide[:, np.argsort(-likeness[column])[: min(DONORS, wide.shape[1] - 1)]]
            features = np.c_[donors[:, ~np.isnan(donors[~gaps]).all(axis=0)], _phases(series), series.times]
            trees = HistGradientBoostingRegressor(loss="absolute_error", max_iter=60, early_stopping=False)
            filled[gaps, column] = trees.fit(features[~gaps], target[~gaps]).predict(features[gaps])
        return _estimate(filled, series)


class MarginalDistributionSampling(_Untrained):
    """hesseflux's MDS (Reichstein et al. 2005) for NEE. What it leaves open is interpolated."""

    DRIVERS = ("SW_IN", "TA", "VPD")
    CHANNELS = ("Rg", "Tair", "VPD")

    def predict(self, series: Series) -> Estimate:
        import hesseflux

        frame = pd.DataFrame(series.values[0], pd.DatetimeIndex(series.dates), series.channels)
        given = frame[["NEE", *self.CHANNELS]].set_axis(["NEE", *self.DRIVERS], axis=1).fillna(-9999)
        filled, _ = hesseflux.gapfill(given, undef=-9999)
        frame["NEE"] = filled["NEE"].mask(filled["NEE"] == -9999)
        return Estimate(frame.interpolate(limit_direction="both").to_numpy()[None])
