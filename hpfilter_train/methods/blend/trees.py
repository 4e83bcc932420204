"""Boosted trees for what a linear regression misses: light that saturates, a calm night, a holiday."""

from collections.abc import Sequence

import numpy as np

from hpfilter_train.methods.blend.donors import best_donors
from hpfilter_train.threads import side_by_side

# A shorter table is filled before the library would be imported. A column needs FEWEST_ROWS observations.
FEWEST_STEPS = 1500
FEWEST_ROWS, MOST_ROWS = 300, 12_000
DONORS, ROUNDS = 12, 36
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
    hints: Sequence[np.ndarray],
    wanted: np.ndarray,
    cores: int,
) -> np.ndarray:
    """`start`, corrected for each `wanted` column of `values [B, T, D]` from its best donors and the `hints`.

    `filled` is `values` without gaps. A hint is `[B, T, D]` if each column has its own, and else `[B, T, 1]`.
    """
    import lightgbm

    donors = best_donors(filled, DONORS)

    def correction(column: int) -> np.ndarray | float:
        residual = (values[..., column] - start[..., column]).ravel()
        known = np.flatnonzero(~np.isnan(residual))
        spread = np.abs(residual[known]).mean() if len(known) else 0
        if not FEWEST_ROWS <= len(known) < len(residual) or spread < 1e-6:
            return 0.0
        own = [hint[..., min(column, hint.shape[2] - 1)] for hint in (start, *hints)]
        features = np.concatenate([np.stack(own, axis=2), filled[..., donors[column]]], axis=2)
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
