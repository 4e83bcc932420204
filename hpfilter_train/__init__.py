"""Fill gaps in time series, with or without a learned, differentiable Whittaker smoother."""

from typing import TYPE_CHECKING

from hpfilter_train.errors import InputError
from hpfilter_train.lazy import import_after, lazy_names

if TYPE_CHECKING:
    from hpfilter_train.filling.objects import fill, load_model
    from hpfilter_train.filling.transformer import GapFiller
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
    "GapFiller",
    "InputError",
    "WhittakerSmoother",
    "fill",
    "hpfilter",
    "load_model",
    "select_alpha",
    "solveh_banded",
    "sparse_solve",
    "whittaker_posterior",
    "whittaker_smooth",
]

# On first use, so that the solver alone needs nothing but torch, and `hpfilter --help` not even that.
__getattr__ = lazy_names(
    __name__,
    {
        "BandedLinearSolver": "hpfilter_train.solver",
        "GapFiller": "hpfilter_train.filling.transformer",
        "WhittakerSmoother": "hpfilter_train.solver",
        "fill": "hpfilter_train.filling.objects",
        "hpfilter": "hpfilter_train.solver",
        "load_model": "hpfilter_train.filling.objects",
        "select_alpha": "hpfilter_train.solver",
        "solveh_banded": "hpfilter_train.solver",
        "sparse_solve": "hpfilter_train.solver",
        "whittaker_posterior": "hpfilter_train.solver",
        "whittaker_smooth": "hpfilter_train.solver",
    },
)

# Importing this package is all that an exported model needs to find the solver's ops.
import_after("torch", "hpfilter_train.solver")
