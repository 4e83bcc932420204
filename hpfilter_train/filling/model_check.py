"""Gives a trained model only the data that suit it, and the others to the fill without training.

Data in other units or at another step rule a model out. Data that differ less are a reason to hide some of their cells,
on which the model must then beat the blend. All others get the model's fill unchecked: its own validation holds there.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.block import Block
from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.masking import CellMasking
from hpfilter_train.data.own_gaps import like_own_gaps
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import hold_out
from hpfilter_train.errors import InputError
from hpfilter_train.methods.blend.method import Blend
from hpfilter_train.methods.error_model import DEFAULT_LEVEL
from hpfilter_train.methods.intervals import HIDDEN_SHARE, hide_in_copies
from hpfilter_train.methods.kinds.estimates import encode_series
from hpfilter_train.methods.kinds.request import Request
from hpfilter_train.methods.method import Method, Wrapper
from hpfilter_train.methods.scaling import Scaling
from hpfilter_train.methods.scoring import interval_coverage, predict_folds
from hpfilter_train.methods.stack import Combiner, Stack
from hpfilter_train.models.trained import TrainedModel

# The checks take a block of the data, which keeps this many steps before it leaves out series.
CHECKED_CELLS, FEWEST_STEPS = 100_000, 1000
# The network's errors are unlike those in validation if its 95% interval covers less than this, of enough cells.
LEAST_COVERAGE, FEWEST_COVERED = 0.7, 50
# A channel's intervals rest on few validation cells, so this share of a wide table's channels may miss by chance.
CHANCE_SHARE = 0.03
# The comparison hides this many cells, in a limited number of folds, and sums their errors over stretches of time.
COMPARED_CELLS, MOST_FOLDS, STRETCHES = 500, 4, 20
# In standard errors over the stretches: a sure gain and a sure loss. A loss must also be this share of the error.
SURE_GAIN, SURE_LOSS, LEAST_LOSS = 2.0, 3.0, 0.25
MOST_NAMED = 2


@dataclass(frozen=True)
class ModelCheck:
    model: TrainedModel
    combiner: Combiner | None  # None if the network fills alone
    blend: Blend
    kinds: Request  # as in training
    needed_by: str | None  # the option that cannot do without the network

    def objection(self, series: Series) -> str | None:
        """Why the model must not fill these series, if there is a reason."""
        series = encode_series(series, self.kinds.settle(series))
        training = self.model.training_data
        if foreign := list(training.foreign_traits(series)):
            return _listed(foreign)
        if not series.observed.any():
            return None
        block = Block.draw(series, CHECKED_CELLS, FEWEST_STEPS, np.random.default_rng(0)).of(series)
        misses = self._misses(block)
        traits = [*training.noticeable_traits(series), *self._shortness(series), *misses]
        if misses and self.combiner is None:
            return _listed(traits)
        if not traits:
            return None
        gains, loses = self._compare(block)
        # Whoever asks for the network gets it unless it does harm. Otherwise it has to show its worth.
        if loses or not (gains or self.needed_by):
            return f"{_listed(traits)}; and on hidden cells the model is {'worse' if loses else 'not surely better'}"
        return None

    def _shortness(self, series: Series) -> list[str]:
        trained = self.model.training_data.extent.steps
        # Without a stored length, the training series themselves may be shorter than the window.
        if trained is None and Blend.can_learn_from(series):
            return []
        window = self.model.config["data"].get("window") or 0
        steps, usual = series.length_of_each().max(), min(window, trained or window)
        return [f"there are {steps} steps, against {usual}"] if steps < usual / 2 else []

    def _misses(self, series: Series) -> list[str]:
        """This finds a shift of any kind that harms the network. Single cells are the easiest gaps to fill."""
        rng = np.random.default_rng(0)
        missed = self._low_coverage(series, CellMasking(HIDDEN_SHARE)(series.observed, rng))
        if missed:
            # A network that has trained on long gaps alone may miss single cells of its own training data.
            in_own_gaps = self._low_coverage(series, like_own_gaps(series.observed, rng, HIDDEN_SHARE))
            missed = {name: covered for name, covered in missed.items() if name in in_own_gaps}
        if len(missed) <= CHANCE_SHARE * len(series.channels):
            return []
        return [f"the network's 95% interval covers {covered:.0%} of {name!r}" for name, covered in missed.items()]

    def _low_coverage(self, series: Series, hidden: np.ndarray) -> dict[str, float]:
        """The channels in which the network's interval covers too few of the `hidden` cells, with that share."""
        hidden = series.jointly(hidden)
        hidden &= (series.observed & ~hidden).any(axis=1, keepdims=True)
        counts = hidden.sum(axis=(0, 1))
        if self.model.errors is None or counts.max() < FEWEST_COVERED:
            return {}
        holdout = hold_out(series, hidden)
        estimate = self.model.method(level=DEFAULT_LEVEL).predict(holdout.series)
        found = {}
        for index in np.flatnonzero(counts >= FEWEST_COVERED):
            own = replace(holdout, target=np.where(np.arange(len(counts)) == index, holdout.target, np.nan))
            if (covered := interval_coverage(own, estimate)) < LEAST_COVERAGE:
                found[series.channels[index]] = covered
        return found

    def _compare(self, series: Series) -> tuple[bool, bool]:
        """Whether the model is surely better than the blend overall, and whether it is surely worse in a channel."""
        holdout = hide_in_copies(series, COMPARED_CELLS, MOST_FOLDS)
        spread = Scaling.of(series.values, axis=(0, 1)).spread
        hidden = holdout.hidden & (spread > 0)
        if not hidden.any():
            return False, False
        _, step, channel = np.nonzero(hidden)
        stretch = step * STRETCHES // hidden.shape[1]

        def errors(method: Method) -> np.ndarray:
            """`[STRETCHES, C]`, summed."""
            with warnings.catch_warnings():
                # They would be about the gaps that this check has made.
                warnings.simplefilter("ignore")
                fit = predict_folds(method, holdout.series, len(series))
            sums = np.zeros((STRETCHES, hidden.shape[2]))
            np.add.at(sums, (stretch, channel), np.abs(fit - holdout.target)[hidden] / spread[0, 0, channel])
            return sums

        network = self.model.method()
        of_blend = errors(self.blend)
        gains = of_blend - errors(network if self.combiner is None else Stack(self.blend, network, self.combiner))
        loses = _surely_positive(-gains, SURE_LOSS) & (-gains.sum(axis=0) > LEAST_LOSS * of_blend.sum(axis=0))
        return bool(_surely_positive(gains.sum(axis=1), SURE_GAIN)), bool(loses.any())


def _surely_positive(sums: np.ndarray, standard_errors: float) -> np.ndarray:
    """A one-sample t-test along the first axis."""
    return sums.mean(axis=0) > standard_errors * sums.std(axis=0, ddof=1) / np.sqrt(len(sums))


def _listed(traits: list[str]) -> str:
    more = f"; and {len(traits) - MOST_NAMED} more" if len(traits) > MOST_NAMED else ""
    return "; ".join(traits[:MOST_NAMED]) + more


@dataclass(frozen=True)
class CheckedModel(Wrapper):
    """`fit` gives the wrapped method, which holds the model, or else the `untrained` one."""

    untrained: Method
    check: ModelCheck

    @property
    def context(self) -> Context:
        return self.method.context if self.check.needed_by else self.untrained.context

    def fit(self, series: Series) -> Method:
        return self._choice(series).fit(series)

    def predict(self, series: Series) -> Estimate:
        return self.fit(series).predict(series)

    def _choice(self, series: Series) -> Method:
        objection = self.check.objection(series)
        if objection is None:
            return self.method
        unlike = f"The data are unlike the model's training data: {objection}."
        if self.check.needed_by:
            raise InputError(
                f"{unlike} Convert them to the training units and step, train on data like these, or leave out "
                f"{self.check.needed_by} to get the fill without training."
            )
        warnings.warn(f"{unlike} The fill without training is used instead.", stacklevel=1)
        return self.untrained


@dataclass(frozen=True)
class CheckedInEachSeries(CheckedModel):
    """For series that must not affect each other, not even through the choice of the method."""

    def fit(self, series: Series) -> CheckedInEachSeries:
        return replace(self, method=self.method.fit(series), untrained=self.untrained.fit(series))

    def predict(self, series: Series) -> Estimate:
        suits = np.array([self._choice(series.alone(row)) is self.method for row in range(len(series))])
        estimate = self.method.predict(series).map(np.copy)
        if not suits.all():
            others = self.untrained.predict(series.take(~suits))
            for whole, cells in zip(estimate.arrays(), others.arrays(), strict=True):
                whole[~suits] = cells
        return estimate
