"""Names a bad value. What a kernel checks is searched here only once it has flagged one."""

import warnings
from collections.abc import Sequence
from numbers import Integral

from torch import Tensor

from hpfilter_train.solver.devices import nan_median


def require_count(name: str, count: int, least: int) -> None:
    if not isinstance(count, int | Integral) or isinstance(count, bool) or count < least:
        raise ValueError(f"{name} is {count!r}. Give a whole number of at least {least}.")


def reject(name: str, values: Tensor, bad: Tensor, remedy: str, rank: int | None = None) -> None:
    """Raise for the first True in `bad`. `rank` is that of the caller's tensor, which `values` is a 3-D view of."""
    if not bad.any():
        return
    first = bad.nonzero()[0].tolist()
    # The one axis of a vector is time, which is the second of its view.
    index = first[1:2] if rank == 1 else first[:rank]
    place = f"{name}[{', '.join(map(str, index))}]" if index else name
    raise ValueError(f"{place} is {values[tuple(first)].item():.17g}. {remedy}")


def reject_alpha(name: str, alpha: Tensor, rank: int | None = None) -> None:
    remedy = "alpha must be positive and finite; to learn it, pass the exp() of a parameter."
    reject(name, alpha, ~((alpha > 0) & alpha.isfinite()), remedy, rank)


def reject_weights(name: str, weights: Tensor, rank: int | None = None) -> None:
    remedy = "Weights must be finite and not negative; give a missing value the weight 0."
    reject(name, weights, ~((weights >= 0) & weights.isfinite()), remedy, rank)


def reject_values(
    y: Tensor, weights: Tensor, times: Tensor | None, alphas: Sequence[Tensor], ranks: Sequence[int]
) -> None:
    y_rank, weights_rank, times_rank, *alpha_ranks = ranks
    reject("y", y, y.isinf(), "Values must be finite; mark a missing one with NaN.", y_rank)
    reject_weights("weights", weights, weights_rank)
    if times is not None:
        bad = ~times.isfinite()
        bad[:, 1:] |= times.diff(dim=1) <= 0
        remedy = "times must be finite and strictly increasing; sort them and combine repeated ones."
        reject("times", times, bad, remedy, times_rank)
    for index, (alpha, rank) in enumerate(zip(alphas, alpha_ranks, strict=True)):
        reject_alpha(f"alpha[{index}]" if len(alphas) > 1 else "alpha", alpha, rank)


def step_ratio(order: int) -> int:
    """How many times the median step may exceed the smallest before precision is lost; 0 for no limit."""
    if order == 1:
        return 0
    return 10_000 if order == 2 else 100


def warn_if_uneven(times: Tensor, order: int) -> None:
    steps = times.diff(dim=1)
    ratio = float((nan_median(steps) / steps.amin(1, keepdim=True)).max())
    if ratio > step_ratio(order):
        warnings.warn(
            f"times are very uneven: the median step is {ratio:.3g} times the smallest, so order {order} may lose its "
            "precision. Combine near-repeated times, or use a lower order.",
            RuntimeWarning,
            stacklevel=2,
        )
