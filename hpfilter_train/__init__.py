"""Fill gaps in time series with a learned, differentiable Whittaker smoother."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpfilter_train.inference.model import load_model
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
    # On first use, so that `hpfilter --help` does not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "inference.model" if name == "load_model" else "solver"
    globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
