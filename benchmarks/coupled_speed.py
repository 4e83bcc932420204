"""The coupled smoother, with its assembly, beside a loop of LAPACK's dpbsv on bands that are already built.

python -m benchmarks.coupled_speed [--device cuda]
"""

import argparse
import math
import time
from collections.abc import Callable

import numpy as np
import torch
from scipy.linalg.lapack import dpbsv
from threadpoolctl import threadpool_limits
from torch import Tensor

from benchmarks.timing import header, machine, row
from hpfilter_train import coupled_smooth

# Series, steps, channels and lags.
SHAPES = ((32, 96, 7, 3), (256, 36, 10, 1), (16, 96, 20, 3), (32, 48, 35, 1), (1, 17000, 7, 3))


def lower_band(filters: Tensor, alpha: Tensor, weights: Tensor) -> np.ndarray:
    """`[B, T C, (lags + 1) C]`: each column of the matrix over interleaved channels, from its diagonal down."""
    series, steps, channels = weights.shape
    window = filters.flip(0).transpose(0, 1).flatten(1)
    width = window.shape[1]
    band = weights.new_zeros(series, steps, channels, width)
    for column in range(width):
        step, channel = divmod(column, channels)
        band[:, step : step + alpha.shape[1], channel, : width - column] += alpha @ (
            window[:, column, None] * window[:, column:]
        )
    band[..., 0] += weights
    return band.flatten(1, 2).numpy()


def fastest(functions: list[Callable[[], object]], clock: Callable[[], float], rounds: int) -> list[float]:
    """The least time of each function, in milliseconds. They take turns, and each turn starts with a warm-up."""
    least = [math.inf] * len(functions)
    for _ in range(rounds):
        for index, function in enumerate(functions):
            for _ in range(3):
                start = clock()
                function()
                if torch.cuda.is_initialized():
                    torch.cuda.synchronize()
                least[index] = min(least[index], 1e3 * (clock() - start))
    return least


def compare(shape: tuple[int, int, int, int], device: str, rounds: int) -> None:
    series, steps, channels, lags = shape
    y, weights = (torch.rand(series, steps, channels, dtype=torch.float64) for _ in range(2))
    alpha = torch.rand(series, steps - lags, channels, dtype=torch.float64) + 0.5
    filters = torch.randn(lags + 1, channels, channels, dtype=torch.float64) / math.sqrt(channels)
    bands, sides = lower_band(filters, alpha, weights), (weights * y).flatten(1).numpy()
    plain = [tensor.to(device) for tensor in (y, filters, alpha, weights)]
    tracked = [tensor.clone().requires_grad_() for tensor in plain]

    def lapack() -> list[np.ndarray]:
        return [dpbsv(band.T, side, lower=1)[1] for band, side in zip(bands, sides, strict=True)]

    def ours(inputs: list[Tensor]) -> Tensor:
        y, filters, alpha, weights = inputs
        return coupled_smooth(y, filters, alpha, weights=weights)

    np.testing.assert_allclose(ours(plain).flatten(1).cpu(), lapack(), rtol=0, atol=1e-9)
    functions = [lapack, lambda: ours(plain), lambda: torch.autograd.grad(ours(tracked), tracked, plain[0])]
    theirs, forward, both = fastest(functions, time.process_time if device == "cpu" else time.perf_counter, rounds)
    row(f"{series} × {steps} × {channels}, {lags}", theirs, forward, theirs / forward, both, both / forward)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="where ours runs; LAPACK stays on the CPU")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    print(machine())
    header("B × T × C, lags", "`dpbsv`, ms", "Ours, ms", "Speed-up", "With all gradients, ms", "Over forward")
    with threadpool_limits(1):
        for shape in SHAPES:
            compare(shape, args.device, args.rounds)


if __name__ == "__main__":
    main()
