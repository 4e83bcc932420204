"""Reweighted smoothing beside whitsmooth-rust's: `python -m benchmarks.solver_reweighting`.

The series are made up, so that the true curve is known: two years of a vegetation index on 70 irregular dates, with
noise of 0.02. whitsmooth-rust has no envelope and chooses no lambda, so it gets the settings that do best against
the true curve. Ours sees only the observations.
"""

import argparse
import itertools
from typing import NamedTuple

import numpy as np
import torch
from whitsmooth_rust import robust_whittaker_irls_f64

from benchmarks.timing import choose_threads, header, machine, row, seconds
from hpfilter_train.solver import reweighted_smooth, select_alpha, whittaker_smooth
from hpfilter_train.solver.reweighting import Envelope

# The peer's lambda is 4 alpha at order 2.
ALPHAS = 10 ** np.arange(1.5, 6.6, 0.5)
WEIGHTINGS = ("tukey", "huber", "cauchy")
ITERATIONS = (1, 3, 5, 10)


class Case(NamedTuple):
    name: str
    share: float  # of the dates that are hit
    envelope: Envelope | None


CASES = [
    Case("Clean, robust", 0.0, None),
    Case("5% spikes, robust", 0.05, None),
    Case("20% spikes, robust", 0.2, None),
    Case("Clean, upper envelope", 0.0, "upper"),
    Case("10% dips, upper envelope", 0.1, "upper"),
    Case("30% dips, upper envelope", 0.3, "upper"),
]


def make(case: Case, series: int, steps: int = 70) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The days, the true curves and the observations."""
    rng = np.random.default_rng(0)
    shape = (series, steps)
    days = np.sort(rng.choice(730, steps, replace=False)).astype(float)
    truth = 0.5 + 0.3 * np.sin(2 * np.pi * (days / 365 + rng.random((series, 1))))
    if case.envelope is None:
        outliers = rng.choice([-1, 1], shape) * rng.uniform(0.1, 2, shape)
    else:
        outliers = -rng.uniform(0.05, 0.4, shape)
    return days, truth, truth + rng.normal(0, 0.02, shape) + outliers * (rng.random(shape) < case.share)


def peer(days: np.ndarray, y: np.ndarray, alpha: float, weighting: str, iterations: int) -> np.ndarray:
    return robust_whittaker_irls_f64(days, y, lam=4 * alpha, weighting=weighting, iterations=iterations, normalize=None)


def compare_errors(case: Case) -> None:
    days, truth, y = make(case, 300)
    values, times = torch.from_numpy(y), torch.from_numpy(days)

    def error(fit: np.ndarray | torch.Tensor) -> str:
        return f"{np.abs(np.asarray(fit) - truth).mean():.4f}"

    plain = whittaker_smooth(values, select_alpha(values, times=times), times=times)
    ours = reweighted_smooth(values, envelope=case.envelope, times=times).fit
    theirs = (error(peer(days, y, *settings)) for settings in itertools.product(ALPHAS, WEIGHTINGS, ITERATIONS))
    row(case.name, error(plain), error(ours), min(theirs, key=float))


def compare_speed(case: Case, rounds: int) -> None:
    days, _, y = make(case, 4096, 350)
    values, times = torch.from_numpy(y), torch.from_numpy(days)
    given = seconds(lambda: reweighted_smooth(values, 1e4, envelope=case.envelope, times=times))
    chosen = seconds(lambda: reweighted_smooth(values, envelope=case.envelope, times=times))
    theirs = seconds(lambda: peer(days, y, 1e4, "tukey", rounds))
    row(case.name, rounds, *(f"{1e3 * time:,.0f}" for time in (given, chosen, theirs)), theirs / given)


if __name__ == "__main__":
    choose_threads(argparse.ArgumentParser(description=__doc__))
    print(machine())
    header("Mean absolute error", "Not reweighted", "Ours", "whitsmooth-rust at its best")
    for one in CASES:
        compare_errors(one)
    header("4,096 × 350", "Rounds", "Ours, ms", "Ours, choosing alpha, ms", "whitsmooth-rust, ms", "Peer ÷ ours")
    compare_speed(CASES[2], rounds=5)
    compare_speed(CASES[5], rounds=6)
