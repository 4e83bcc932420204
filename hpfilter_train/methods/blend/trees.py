"""Boosted trees for effects that are not linear: light that saturates, a calm night, a holiday."""

from collections.abc import Sequence

import numpy as np

from hpfilter_train.methods.blend.predictors import best_predictors
from hpfilter_train.threads import side_by_side

# A shorter table is filled before the library would be imported. A column needs FEWEST_ROWS observations.
FEWEST_STEPS = 1500
FEWEST_ROWS, MOST_ROWS = 300, 12_000
PREDICTORS, ROUNDS = 12, 36
# In mean absolute residuals. LightGBM calls it alpha.
HUBER_DELTA = 1.0
SETTINGS = {
    "objective": "huber",
    "learning_rate": 0.27,
    "num_leaves": 20,
    "min_data_in_leaf": 20,
    "max_bin": 63,
    "bin_construct_sample_cnt": 2000,
    "feature_fraction": 0.6,
    "force_col_wise": True,
    "enable_bundle": False,
    "num_threads": 1,
    "verbose": -1,
}


def boosted(
    values: np.ndarray,
    filled: np.ndarray,
    start: np.ndarray,
    extras: Sequence[np.ndarray],
    wanted: np.ndarray,
    cores: int,
) -> np.ndarray:
    """`start`, corrected for each `wanted` column of `values [B, T, D]` from its best predictors and the `extras`.

    `filled` is `values` without gaps. An extra feature is `[B, T, D]` if each column has its own, and else `[B, T, 1]`.
    """
    import lightgbm

    predictors = best_predictors(filled, PREDICTORS)

    def correction(column: int) -> np.ndarray | float:
        residual = (values[..., column] - start[..., column]).ravel()
        known = np.flatnonzero(~np.isnan(residual))
        spread = np.abs(residual[known]).mean() if len(known) else 0
        if not FEWEST_ROWS <= len(known) < len(residual) or spread < 1e-6:
            return 0.0
        own = [extra[..., min(column, extra.shape[2] - 1)] for extra in (start, *extras)]
        features = np.concatenate([np.stack(own, axis=2), filled[..., predictors[column]]], axis=2)
        features = features.reshape(len(residual), -1)
        rows = np.sort(np.random.default_rng(0).permutation(known)[:MOST_ROWS])
        table = lightgbm.Dataset(features[rows], residual[rows] / spread, params=SETTINGS)
        trees = lightgbm.train(SETTINGS | {"alpha": HUBER_DELTA}, table, ROUNDS, keep_training_booster=True)
        return spread * np.reshape(trees.predict(features, num_threads=1), values.shape[:2])

    result = start.copy()
    columns = np.flatnonzero(wanted).tolist()
    for column, found in zip(columns, side_by_side(correction, columns, cores), strict=True):
        result[..., column] += found
    return result
