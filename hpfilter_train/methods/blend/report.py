"""The blend's messages about its weights and its validation error."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.own_gaps import LONGEST_SHARE
from hpfilter_train.data.series import Series, Step
from hpfilter_train.errors import spelled
from hpfilter_train.methods.blend.cycles import Cycle, find_cycles, recurring
from hpfilter_train.methods.blend.panel import Panel
from hpfilter_train.methods.blend.validation import Validation
from hpfilter_train.methods.skill import Classes, needs_the_written_fill, skill, skill_in_words, weights_like
from hpfilter_train.methods.stacking import StackingWeights

LEAST_SHARE_NAMED = 0.03
MOST_CHANNELS_NAMED = 5


@dataclass(frozen=True)
class ValidationReport:
    """How the blend did on the hidden cells."""

    used: dict[str, float]  # the share of each source
    cells: int
    error: float | None  # as a multiple of linear interpolation's; NaN if that is exact; None if it does not tell
    longest_gap: float  # in steps
    step: Step
    channels: tuple[str, ...]

    @classmethod
    def of(
        cls,
        series: Series,
        panel: Panel,
        validation: Validation,
        stacking: StackingWeights,
        blended: np.ndarray,
        real: Classes,
    ) -> ValidationReport:
        """`real` holds the classes of the real gaps."""
        steps = panel.values.shape[1]
        weights = weights_like(real, Classes.of(validation.fills.strata, validation.step, steps))
        sources = _sources_in_words(series, panel)
        used = {"an extrapolation": float(weights @ validation.fills.extrapolated)}
        of_members = weights * (1 - validation.fills.extrapolated)
        for name, share in zip(
            validation.fills.members, of_members @ stacking.at(validation.fills.strata), strict=True
        ):
            source = sources[name.partition("/")[0]]
            used[source] = used.get(source, 0) + float(share)
        error = skill(blended - validation.truth, validation.fills.line - validation.truth, weights)
        # Cells hidden beside a real gap lie in a longer one, but do not test its depths.
        longest = min(float(validation.fills.strata.length.max()), max(LONGEST_SHARE * steps, 1))
        told = None if needs_the_written_fill(series, series.encodes) else error
        return cls(used, len(blended), told, longest, series.step, series.channels)

    @property
    def skill_line(self) -> str | None:
        return None if self.error is None else skill_in_words(self.error, self.cells)

    def lines(self) -> list[str]:
        ranked = sorted(self.used.items(), key=lambda item: -item[1])
        sources = ", ".join(f"{source} ({share:.0%})" for source, share in ranked if share >= LEAST_SHARE_NAMED)
        figure = [] if self.skill_line is None else [self.skill_line]
        return [f"The fill blends {sources}.", *figure]

    def lines_on_noise(self, has_correlated_noise: np.ndarray) -> list[str]:
        names = [name for name, correlated in zip(self.channels, has_correlated_noise, strict=False) if correlated]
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
            f"Some gaps are far longer than the longest that could be checked, {longest.roughly()}. Their fills and "
            f"intervals are untested, unless {spelled('max_gap')} leaves them empty."
        )


def _in_words(cycles: list[Cycle]) -> str:
    names = " and ".join(cycle.name for cycle in cycles)
    return names and f"its {names} cycle{'s' * (len(cycles) > 1)}"


def _sources_in_words(series: Series, panel: Panel) -> dict[str, str]:
    """For each kind of member, what it draws on in these data."""
    others = []
    if len(series.channels) > 1:
        others.append("channels")
    if len(series) > 1 and panel.shares_times:
        others.append("series")
    if series.covariate_names:
        others.append("covariates")
    cycles = _in_words(recurring(find_cycles(panel), panel))
    own = "each series' past and future"
    cyclic = cycles or own
    across = f"the other {' and '.join(others)}" if others else cyclic
    sources = {"time": own, "cycles": cyclic, "others": across, "trees": across, "dates": across}
    sources["records"] = "the shape that the series share"
    sources["covariates"] = "the covariates" if series.covariate_names else "the other channels"
    if panel.positions is not None:
        sources |= dict.fromkeys(("dates", "neighbours"), "the clear pixels")
    return sources
