"""Fill gaps in time series with a learned, differentiable Whittaker smoother."""

from typing import TYPE_CHECKING, Any

from hpfilter_train.solver import (
    BandedLinearSolver,
    WhittakerSmoother,
    hpfilter,
    select_alpha,
    solveh_banded,
    sparse_solve,
    whittaker_posterior,
    whittaker_smooth,
)

if TYPE_CHECKING:
    from hpfilter_train.models.trained import load_model

__all__ = [
    "BandedLinearSolver",
    "WhittakerSmoother",
    "hpfilter",
    "load_model",
    "select_alpha",
    "solveh_banded",
    "sparse_solve",
    "whittaker_posterior",
    "whittaker_smooth",
]


def __getattr__(name: str) -> Any:
    # On first use, so that the solver alone needs nothing but torch.
    if name == "load_model":
        from hpfilter_train.models.trained import load_model

        return load_model
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
