"""The native banded solvers and their autograd rules. This package imports torch and nothing else of ours."""

from hpfilter_train.solver.banded import BandedLinearSolver, solveh_banded
from hpfilter_train.solver.coupled import CoupledSmoother, coupled_posterior, coupled_smooth
from hpfilter_train.solver.layer import WhittakerSmoother
from hpfilter_train.solver.one_sided import one_sided_smooth
from hpfilter_train.solver.posterior import whittaker_posterior
from hpfilter_train.solver.reml import select_alpha
from hpfilter_train.solver.reweighting import reweighted_smooth
from hpfilter_train.solver.sparse import sparse_solve
from hpfilter_train.solver.whittaker import alpha_for_period, hpfilter, whittaker_smooth

__all__ = [
    "BandedLinearSolver",
    "CoupledSmoother",
    "WhittakerSmoother",
    "alpha_for_period",
    "coupled_posterior",
    "coupled_smooth",
    "hpfilter",
    "one_sided_smooth",
    "reweighted_smooth",
    "select_alpha",
    "solveh_banded",
    "sparse_solve",
    "whittaker_posterior",
    "whittaker_smooth",
]
