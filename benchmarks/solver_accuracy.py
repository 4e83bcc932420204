"""The largest relative error against mpmath at 60 digits: `python -m benchmarks.solver_accuracy`."""

import argparse

import torch

from benchmarks.timing import header, row
from hpfilter_train import whittaker_smooth
from tests.solver.reference import exact_solve, hard_case


def worst(order: int, dtype: torch.dtype) -> float:
    errors = []
    for seed in range(3):
        case = hard_case(seed)
        y, weights, times = map(torch.from_numpy, case)
        for exponent in range(-4, 15, 2):
            exact = torch.from_numpy(exact_solve(*case, 10.0**exponent, order)[0])
            found = whittaker_smooth(y.to(dtype), 10.0**exponent, weights=weights.to(dtype), times=times, order=order)
            errors.append(float((found - exact).abs().max() / exact.abs().max()))
    return max(errors)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    header("Order", *map(str, range(1, 7)))
    for dtype in (torch.float64, torch.float32):
        row(str(dtype).removeprefix("torch."), *(f"{worst(order, dtype):.0e}" for order in range(1, 7)))
