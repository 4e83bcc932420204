"""What validation settles after training: the shares of a mixing head's members, and the error bars."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout, acquisitions, hold_out
from hpfilter_train.methods.error_model import FITTING_CELLS, ErrorModel
from hpfilter_train.methods.scoring import predict_folds, tune_tension_spline
from hpfilter_train.methods.whittaker import TensionSpline
from hpfilter_train.models.shares import Shares

TUNING_CELLS = 400_000
# With fewer validation dates than this, the training dates are held out as well, in this many turns.
ENOUGH_DATES, FOLDS = 200, 7
# Shares are multiples of one over PARTS. Dates are resampled in at most MOST_GROUPS groups.
PARTS, RESAMPLES, MOST_GROUPS = 5, 500, 256
# A network's share must lower the error by this fraction, divided by the number of validation dates. The same few
# dates have already chosen its best epoch, so they flatter it.
HURDLE = 1.0


@dataclass(frozen=True)
class Calibration:
    """A checkpoint from the middle of a run has none of these."""

    whittaker_alpha: float | None = None  # of the baseline
    plain_alphas: tuple[float, ...] = ()  # of the tension spline
    shares: dict[str, float] = field(default_factory=dict)
    errors: ErrorModel | None = None
    # Of a model that corrects the blend. The fields above are then of its network alone.
    correction: Shares = field(default_factory=list)
    validation_errors: dict[str, float] = field(default_factory=dict)  # the MAE of `model`, `blend` and `alone`

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Calibration:
        errors = ErrorModel(**plain["errors"]) if "errors" in plain else None
        return cls(
            whittaker_alpha=plain.get("whittaker_alpha"),
            plain_alphas=tuple(plain.get("plain_alphas", ())),
            shares=plain.get("shares", {}),
            errors=errors,
            correction=plain.get("correction", []),
            validation_errors=plain.get("validation_errors", {}),
        )

    def to_plain(self) -> dict[str, object]:
        plain = asdict(self) | {"plain_alphas": list(self.plain_alphas)}
        return {name: value for name, value in plain.items() if value}


def tune_fallback(validation: Holdout, unit: np.ndarray) -> TensionSpline:
    holdout = _with_training_dates(validation, TUNING_CELLS // FOLDS) or validation.thinned(TUNING_CELLS)
    return tune_tension_spline(holdout, unit)


def choose_shares(members: np.ndarray, holdout: Holdout, unit: np.ndarray, networks: int) -> list[float]:
    """Shares that sum to 1 for `members [N, T, C, M]`, of which the first `networks` were trained.

    Series share the luck of each date, so dates are resampled, and the best mixtures of all resamples are averaged.
    """
    errors = ((members - holdout.target[..., None]) / unit[:, None])[holdout.hidden].astype(np.float32)
    group = np.unique(_dates(holdout), return_inverse=True)[1] % MOST_GROUPS
    groups = group.max() + 1

    counts = product(range(PARTS + 1), repeat=members.shape[-1])
    mixtures = np.array([count for count in counts if sum(count) == PARTS], np.float32) / PARTS
    totals = np.stack([np.bincount(group, np.abs(errors @ shares), groups) for shares in mixtures], 1)
    totals *= 1 + HURDLE / groups * mixtures[:, :networks].sum(1)
    times_drawn = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), RESAMPLES)
    best = np.nan_to_num(times_drawn @ totals, nan=np.inf).argmin(1)
    shares = mixtures[best].mean(0, dtype=float)
    return (shares / shares.sum()).tolist()


def fit_errors(
    reconstruct: Callable[[Series], np.ndarray], fallback: TensionSpline, validation: Holdout, unit: np.ndarray
) -> ErrorModel:
    wider = _with_training_dates(validation, FITTING_CELLS // 2)
    if wider is None:
        return ErrorModel.fit(validation, reconstruct(validation.series))
    # The worst 5% of errors come from a few bad dates, which a handful of validation dates may lack. On the other
    # dates the plain smoother's errors stand in for the model's, scaled as they compare on validation.
    size = len(wider.series) // (1 + FOLDS)
    validated = wider.take(slice(size))
    plain_fit = predict_folds(fallback, wider.series, size)
    model_fit = reconstruct(validated.series)

    def mean_square(fit: np.ndarray) -> float:
        return float(np.nanmean(((fit - validated.target) / unit) ** 2)) + 1e-12

    fit = wider.target + (plain_fit - wider.target) * np.sqrt(mean_square(model_fit) / mean_square(plain_fit[:size]))
    fit[:size] = model_fit
    return ErrorModel.fit(wider, fit)


def _with_training_dates(validation: Holdout, cells: int) -> Holdout | None:
    """If validation has few dates: a sample of it, followed by copies that hold out the training dates in turn.

    Only a plain smoother may be scored on those, since the network has learned from them.
    """
    if len(np.unique(_dates(validation))) >= ENOUGH_DATES:
        return None
    sample = validation.thinned(cells)
    whole = replace(sample.series, values=np.where(sample.hidden, sample.target, sample.series.values))
    turn = acquisitions(whole)[..., None] % FOLDS
    folds = [(turn == fold) & sample.series.observed for fold in range(FOLDS)]
    copies = whole.take(np.tile(np.arange(len(whole)), 1 + FOLDS))
    return hold_out(copies, np.concatenate([sample.hidden, *folds]))


def _dates(holdout: Holdout) -> np.ndarray:
    """The acquisition of each hidden cell."""
    hidden = holdout.hidden
    return np.broadcast_to(acquisitions(holdout.series)[..., None], hidden.shape)[hidden]
