"""Fill gaps in time series, with or without a learned, differentiable Whittaker smoother."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from hpfilter_train.errors import InputError
from hpfilter_train.lazy import lazy_names

if TYPE_CHECKING:
    from hpfilter_train.filling.objects import fill, load_model
    from hpfilter_train.filling.transformer import GapFiller
    from hpfilter_train.solver import (
        BandedLinearSolver,
        CoupledSmoother,
        WhittakerSmoother,
        coupled_posterior,
        coupled_smooth,
        hpfilter,
        select_alpha,
        solveh_banded,
        sparse_solve,
        whittaker_posterior,
        whittaker_smooth,
    )

__all__ = [
    "BandedLinearSolver",
    "CoupledSmoother",
    "GapFiller",
    "InputError",
    "WhittakerSmoother",
    "coupled_posterior",
    "coupled_smooth",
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
        "CoupledSmoother": "hpfilter_train.solver",
        "GapFiller": "hpfilter_train.filling.transformer",
        "WhittakerSmoother": "hpfilter_train.solver",
        "coupled_posterior": "hpfilter_train.solver",
        "coupled_smooth": "hpfilter_train.solver",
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

# An exported model needs the solver's ops, and registering them is quick once torch is there.
if "torch" in sys.modules:
    import_module("hpfilter_train.solver")
