"""The options `reject` and `margin`, for a fill and for training."""

from dataclasses import replace

import numpy as np

from hpfilter_train.checks import require_choice
from hpfilter_train.data.quantities import Quantities
from hpfilter_train.data.rejections import Rejected, Screen
from hpfilter_train.data.series import Series
from hpfilter_train.errors import spelled
from hpfilter_train.filling.kinds import given_for
from hpfilter_train.io.options import is_none, listed
from hpfilter_train.io.source import SAMPLED_SERIES, Source
from hpfilter_train.methods.kinds.request import ANY_KIND, Request
from hpfilter_train.methods.screening.rules import Rules

RULES = ("spikes", "stuck")


def named_rules(reject: object) -> list[str]:
    names = [] if is_none(reject) else [name.lower() for name in listed(reject)]
    for name in names:
        require_choice(f"A rule in {spelled('reject')}", name, RULES)
    return names


def rules_for(
    sample: Series, kind: object, reject: object, margin: int | None, remembered: Quantities | None = None
) -> Rules:
    """The kinds are settled once, on the `sample`, so every part of the data is screened alike."""
    names = named_rules(reject)
    guess = ANY_KIND if remembered is None else frozenset()
    request = Request(given_for(sample.channels, kind, None), guess, remembered)
    quantities = request.settle(sample)
    if "spikes" in names:
        # A single spike hides that a column is a running total.
        without_spikes, _ = screened_series(sample, Rules(tuple(one.kind for one in quantities), spikes=True))
        quantities = request.settle(without_spikes)
    return Rules(tuple(one.kind for one in quantities), "spikes" in names, "stuck" in names, margin or 0)


def screened_source(
    source: Source, kind: object, reject: object, margin: int | None, remembered: Quantities | None
) -> Source:
    if not named_rules(reject) and not margin:
        return source
    return source.screened(rules_for(source.sample(SAMPLED_SERIES), kind, reject, margin, remembered))


def screened_series(series: Series, screen: Screen) -> tuple[Series, np.ndarray]:
    """The series with gaps in place of the rejected readings, and the counts of those."""
    rejected = Rejected.among(series.values, screen(series))
    return replace(series, values=rejected.removed_from(series.values)), rejected.counts()
