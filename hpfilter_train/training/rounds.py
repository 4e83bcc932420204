"""Training on top of the blend: each round hides cells in a whole block, and runs the blend without them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from tqdm import tqdm

from hpfilter_train.data.batch import Batch, to_batch
from hpfilter_train.data.guided import Block
from hpfilter_train.data.masking import Masking, hide_in_whole
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout, Split, hold_out
from hpfilter_train.filling.default import blend_for
from hpfilter_train.methods.blend.method import Blend
from hpfilter_train.models.guide import Guide
from hpfilter_train.threads import one_thread, side_by_side

# Larger data are taken a block at a time. A block keeps this many steps before it leaves out series.
ROUND_CELLS, VALIDATION_CELLS, FEWEST_STEPS = 500_000, 2_000_000, 4000
# Keeps the rounds' random numbers apart from those of the batches and the split.
_STREAM = 1 << 20


def blend_of(series: Series) -> Blend:
    """The blend with which `fill` would start on these series."""
    pixels = 0 if series.positions is None else len(series)
    return blend_for(pixels, series.values[0].size)


@contextmanager
def without_the_blend_s_warnings() -> Iterator[None]:
    """They would be about the gaps that training has made, and advise options that it does not have."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"hpfilter_train\.methods\.blend\.")
        yield


@dataclass(frozen=True)
class Round:
    """In the data's own units."""

    rows: np.ndarray  # of the block, among all series
    holdout: Holdout
    guide: Guide

    def as_input(self, profile: Profile) -> Holdout:
        return Holdout(self.guide.as_input(profile), profile.normalization.apply(self.holdout.target))


@dataclass(frozen=True)
class Rounds:
    validation: Round
    training: list[Round]

    @classmethod
    def run(cls, split: Split, masking: Masking, count: int, seed: int) -> Rounds | None:
        """None if the data are too few for the blend."""
        validation = split.validation
        block = Block.draw(validation.series, VALIDATION_CELLS, FEWEST_STEPS, np.random.default_rng(0))
        plans = [(block.rows, Holdout(block.of(validation.series), validation.target[block.rows, block.steps]))]
        for turn in range(count):
            rng = np.random.default_rng([seed, _STREAM, turn])
            block = Block.draw(split.train, ROUND_CELLS, FEWEST_STEPS, rng)
            part = block.of(split.train)
            plans.append((block.rows, hold_out(part, hide_in_whole(masking, part, turn, rng))))

        def run_one(plan: tuple[np.ndarray, Holdout]) -> Round | None:
            rows, holdout = plan
            # Even the weights of the members are learned anew, or they would know the hidden cells.
            guide = Guide.learn(blend_of(holdout.series), holdout.series) if holdout.hidden.any() else None
            return None if guide is None else Round(rows, holdout, guide)

        with one_thread() as cores, without_the_blend_s_warnings():
            results = side_by_side(run_one, plans, cores)
            first, *others = tqdm(results, "Running the blend", len(plans), unit="round", delay=3, leave=False)
        training = [one for one in others if one is not None]
        return cls(first, training) if first is not None and training else None


class RoundSampler:
    """Draws windows around the hidden cells of the rounds."""

    def __init__(self, rounds: Sequence[Round], profile: Profile, window: int, batch_size: int) -> None:
        self._rows = [one.rows for one in rounds]
        self.holdouts = [one.as_input(profile) for one in rounds]
        self._hidden_steps = [np.flatnonzero(holdout.hidden.any(axis=2)) for holdout in self.holdouts]
        self._window = min(window, *(holdout.target.shape[1] for holdout in self.holdouts))
        self._batch_size = batch_size

    def __call__(self, rng: np.random.Generator) -> Batch:
        # Windows from all rounds, since the pixels of one round share their few hidden dates.
        turns = rng.integers(len(self.holdouts), size=self._batch_size)
        counts = np.bincount(turns)
        parts = [self._draw(turn, count, rng) for turn, count in enumerate(counts) if count]
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def _draw(self, turn: int, count: int, rng: np.random.Generator) -> Batch:
        holdout = self.holdouts[turn]
        rows, centres = np.divmod(rng.choice(self._hidden_steps[turn], count), holdout.target.shape[1])
        last_start = np.maximum(holdout.series.length_of_each()[rows] - self._window, 0)
        starts = np.clip(centres - rng.integers(self._window, size=count), 0, last_start)
        steps = starts[:, None] + np.arange(self._window)
        return to_batch(holdout.series.cut(rows, steps), holdout.target[rows[:, None], steps], self._rows[turn][rows])
