"""What validation settles after training: the stacking weights within a head, and the prediction intervals."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout, acquisitions, hold_out
from hpfilter_train.methods.fit_errors import FitErrors
from hpfilter_train.methods.intervals import FITTING_CELLS
from hpfilter_train.methods.scoring import predict_folds, tune_tension_spline
from hpfilter_train.methods.stacking import StackingWeights
from hpfilter_train.methods.strata import Strata
from hpfilter_train.methods.whittaker import TensionSpline
from hpfilter_train.models.distribution_shift import Extent

TUNING_CELLS = 400_000
# With fewer validation dates than this, the training dates are held out as well, in this many turns.
ENOUGH_DATES, FOLDS = 200, 7


@dataclass(frozen=True)
class Calibration:
    """A checkpoint from the middle of a run has none of these."""

    whittaker_alpha: float | None = None  # of the baseline
    plain_alphas: tuple[float, ...] = ()  # of the tension spline
    head_weights: dict[str, list[float]] = field(default_factory=dict)  # of a head's members, by channel
    intervals: FitErrors | None = None
    extent: Extent | None = None

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Calibration:
        return cls(
            whittaker_alpha=plain.get("whittaker_alpha"),
            plain_alphas=tuple(plain.get("plain_alphas", ())),
            head_weights=plain.get("head_weights", {}),
            intervals=FitErrors.from_plain(plain["intervals"]) if "intervals" in plain else None,
            extent=Extent(**plain["extent"]) if "extent" in plain else None,
        )

    def to_plain(self) -> dict[str, object]:
        plain = vars(self) | {"plain_alphas": list(self.plain_alphas)}
        plain["intervals"] = self.intervals and self.intervals.to_plain()
        plain["extent"] = self.extent and asdict(self.extent)
        return {name: value for name, value in plain.items() if value}


def tune_fallback(validation: Holdout, unit: np.ndarray) -> TensionSpline:
    holdout = _with_training_dates(validation, TUNING_CELLS // FOLDS) or validation.thinned(TUNING_CELLS)
    return tune_tension_spline(holdout, unit)


def stack_members(members: np.ndarray, holdout: Holdout, unit: np.ndarray, anchor: int) -> np.ndarray:
    """Stacking weights `[C, M]` for the fits `members [N, T, C, M]`, with each channel as one stratum.

    They stay near the member `anchor` as far as the gain over it may be luck. Series share the luck of each date.
    """
    hidden = holdout.hidden
    channel = np.nonzero(hidden)[2]
    date = np.unique(_dates(holdout), return_inverse=True)[1]
    zeros = np.zeros(len(channel), int)
    no = zeros.astype(bool)
    strata = Strata(
        channel, group=zeros, depth=zeros, length=zeros, event=date, fold=date % 2, has_channels=no, has_series=no
    )
    fills, truth = members[hidden] / unit[channel, None], holdout.target[hidden] / unit[channel]
    weights, _ = StackingWeights.fit(fills, truth, strata, channels=len(unit), anchor=anchor, groups=1)
    return weights.table[:, 0, 0]


def fit_errors(
    reconstruct: Callable[[Series], np.ndarray], fallback: TensionSpline, validation: Holdout, unit: np.ndarray
) -> FitErrors:
    wider = _with_training_dates(validation, FITTING_CELLS // 2)
    if wider is None:
        sample = validation.thinned(4 * FITTING_CELLS)
        return FitErrors.fit(sample, reconstruct(sample.series))
    # The worst 5% of errors come from a few bad dates, which a handful of validation dates may lack. On the other
    # dates the plain smoother's errors stand in for the model's, scaled as they compare on validation.
    size = len(wider.series) // (1 + FOLDS)
    validated = wider.take(slice(size))
    plain_fit = predict_folds(fallback, wider.series, size)
    model_fit = reconstruct(validated.series)

    def mean_square(fit: np.ndarray) -> float:
        return float(np.nanmean(((fit - validated.target) / unit) ** 2)) + 1e-12

    # The targets move rather than the fit, whose features must know nothing of them.
    target = plain_fit + (wider.target - plain_fit) * np.sqrt(mean_square(model_fit) / mean_square(plain_fit[:size]))
    holdout = Holdout(wider.series, np.concatenate([validated.target, target[size:]]))
    return FitErrors.fit(holdout, np.concatenate([model_fit, plain_fit[size:]]), 1 + FOLDS)


def _with_training_dates(validation: Holdout, cells: int) -> Holdout | None:
    """If validation has few dates: a sample of it, followed by copies that hold out the training dates in turn.

    Only a plain smoother may be scored on those, since the network has learned from them.
    """
    if len(np.unique(_dates(validation))) >= ENOUGH_DATES:
        return None
    sample = validation.thinned(cells)
    whole = sample.whole
    turn = acquisitions(whole)[..., None] % FOLDS
    folds = [(turn == fold) & sample.series.observed for fold in range(FOLDS)]
    copies = whole.take(np.tile(np.arange(len(whole)), 1 + FOLDS))
    return hold_out(copies, np.concatenate([sample.hidden, *folds]))


def _dates(holdout: Holdout) -> np.ndarray:
    """The acquisition of each hidden cell."""
    hidden = holdout.hidden
    return np.broadcast_to(acquisitions(holdout.series)[..., None], hidden.shape)[hidden]
