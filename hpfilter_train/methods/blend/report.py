"""What the blend tells its user."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.own_gaps import LONGEST_SHARE
from hpfilter_train.data.series import Series, Step
from hpfilter_train.errors import spelled
from hpfilter_train.methods.blend.curves import LINEAR
from hpfilter_train.methods.blend.cycles import find_cycles
from hpfilter_train.methods.blend.panel import Panel
from hpfilter_train.methods.blend.situations import GROUPS, KNOTS, Situations
from hpfilter_train.methods.blend.trials import Trials
from hpfilter_train.methods.blend.trust import Trust

LEAST_SHARE_NAMED = 0.03
MOST_CHANNELS_NAMED = 5
FEWEST_IN_CLASS = 30


@dataclass(frozen=True)
class TrialReport:
    """How the blend did on the hidden cells."""

    used: dict[str, float]  # the share of each source
    cells: int
    error: float  # as a multiple of linear interpolation's; NaN if that is exact
    longest_gap: float  # in steps
    step: Step
    channels: tuple[str, ...]

    @classmethod
    def of(
        cls, series: Series, panel: Panel, trials: Trials, trust: Trust, blended: np.ndarray, real: Situations
    ) -> TrialReport:
        """Hidden cells count as often as their situation occurs among the `real` gaps."""
        weights = _frequencies(real, trials.guesses.situations)
        sources = _sources_in_words(series, panel)
        used: dict[str, float] = {}
        for kind, share in trust.shares(trials.guesses, weights).items():
            used[sources[kind]] = used.get(sources[kind], 0) + share
        linear_error = weights @ np.abs(trials.guesses.members[LINEAR] - trials.truth)
        error = weights @ np.abs(blended - trials.truth) / linear_error if linear_error > 1e-6 else np.nan
        # Cells hidden beside a real gap lie in a longer one, but do not test its depths.
        longest = min(float(trials.guesses.situations.length.max()), max(LONGEST_SHARE * panel.values.shape[1], 1))
        return cls(used, len(blended), float(error), longest, series.step, series.channels)

    def lines(self) -> list[str]:
        ranked = sorted(self.used.items(), key=lambda item: -item[1])
        sources = ", ".join(f"{source} ({share:.0%})" for source, share in ranked if share >= LEAST_SHARE_NAMED)
        outcome = f"its error is {self.error:.2f} times that of linear interpolation"
        if np.isnan(self.error):
            outcome = "linear interpolation is exact"
        return [
            f"The fill blends {sources}.",
            f"On {self.cells:,} cells hidden in gaps like the file's own, {outcome}.",
        ]

    def lines_on_noise(self, has_lasting_noise: np.ndarray) -> list[str]:
        names = [name for name, lasting in zip(self.channels, has_lasting_noise, strict=False) if lasting]
        if not names:
            return []
        more = " and others" if len(names) > MOST_CHANNELS_NAMED else ""
        return [
            f"The noise of {', '.join(names[:MOST_CHANNELS_NAMED])}{more} is correlated from step to step, and is "
            f"smoothed as such. If those wiggles are signal, set the stiffness with {spelled('alpha')}."
        ]

    def warning_of_long_gaps(self) -> str:
        longest = replace(self.step, size=round(self.longest_gap) * self.step.size)
        return (
            f"Some gaps are far longer than the longest that could be checked, {longest}. Their fills and bands are "
            f"untested, unless {spelled('max_gap')} leaves them empty."
        )


def _sources_in_words(series: Series, panel: Panel) -> dict[str, str]:
    """For each kind of member, what it draws on in these data."""
    others = []
    if len(series.channels) > 1:
        others.append("channels")
    if len(series) > 1 and panel.shares_times:
        others.append("series")
    if series.covariate_names:
        others.append("covariates")
    cycles = " and ".join(cycle.name for cycle in find_cycles(panel))
    own = "each series' past and future"
    cyclic = f"its {cycles} cycle" if cycles else own
    across = f"the other {' and '.join(others)}" if others else cyclic
    sources = {"time": own, "cycles": cyclic, "others": across, "trees": across, "dates": across}
    if panel.positions is not None:
        sources |= dict.fromkeys(("dates", "neighbours"), "the clear pixels")
    return sources


def _frequencies(real: Situations, hidden: Situations) -> np.ndarray:
    """A weight for each hidden cell; they sum to 1."""
    labels = hidden.group_and_knot
    real_counts = np.bincount(real.group_and_knot, minlength=GROUPS * len(KNOTS))
    # A class with a handful of hidden cells must not decide the figure.
    hidden_counts = np.maximum(np.bincount(labels), FEWEST_IN_CLASS)
    weights = real_counts[labels] / hidden_counts[labels] + 1e-9
    return weights / weights.sum()
