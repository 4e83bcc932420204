"""The solver beside its peers: `python -m benchmarks.solver_speed [--device cuda] [--cpu-time]`.

Order 2, float64, irregular dates, 40% gaps shared by a series' channels, 2 threads, through the public function
with its checks on. Each peer gets its data in the layout that it prefers, and must agree with us.
"""

import argparse
import multiprocessing
import resource
import sys
from importlib.util import find_spec

import numpy as np
import scipy.linalg
import scipy.sparse
import torch

from benchmarks.timing import choose_threads, header, machine, row, seconds
from hpfilter_train import whittaker_smooth
from hpfilter_train.solver.native import vector_path

SHAPES = [(4096, 350, 10), (16384, 350, 1), (256, 96, 7), (64, 10000, 1), (1, 1_000_000, 1)]
# The two slowest peers are timed on this many series, and scaled up.
FEW_SERIES = 64
ALPHA = 100.0


def make(shape, device="cpu"):
    torch.manual_seed(0)
    times = (0.5 + torch.rand(shape[1], dtype=torch.float64)).cumsum(0)
    weights = torch.rand(shape[:2], dtype=torch.float64).gt_(0.4)
    return [x.to(device) for x in (torch.randn(shape, dtype=torch.float64), weights, times)]


def penalty(times):
    rows = scipy.sparse.identity(len(times), format="csr")
    for k in (1, 2):
        rows = scipy.sparse.diags(k / (times[k:] - times[:-k])) @ (rows[1:] - rows[:-1])
    return ALPHA * (rows.T @ rows)


# Each peer returns the call to time, and how to bring its result to [B, T, C].
def rust(y, weights, times):
    from whitsmooth_rust import whittaker_solve_f64

    flat, repeated = np.ascontiguousarray(y.transpose(0, 2, 1)).reshape(-1, len(times)), weights.repeat(y.shape[2], 0)
    return (
        lambda: whittaker_solve_f64(times, flat, repeated, lam=4 * ALPHA, d=2, ridge=0, normalize=None),
        lambda z: z.reshape(len(y), -1, len(times)).transpose(0, 2, 1),
    )


def scipy_loop(y, weights, times):
    matrix = penalty(times)
    band = np.stack([np.pad(matrix.diagonal(k), (0, k)) for k in range(3)])

    def call():
        out = np.empty_like(y)
        for index, w in enumerate(weights):
            ab = band.copy()
            ab[0] += w
            out[index] = scipy.linalg.solveh_banded(ab, w[:, None] * y[index], True, True, True, False)
        return out

    return call, np.asarray


def eilers(y, weights, times):
    from whittaker_eilers import WhittakerSmoother

    x, pairs = times.tolist(), list(zip(y.transpose(0, 2, 1).tolist(), weights.tolist(), strict=True))
    return (
        lambda: [WhittakerSmoother(4 * ALPHA, 2, len(x), x, w).smooth_parallel(values) for values, w in pairs],
        lambda z: np.array(z).transpose(0, 2, 1),
    )


def dense(y, weights, times):
    matrix, y, weights = (torch.from_numpy(x) for x in (penalty(times).toarray(), y, weights))
    return lambda: (weights[..., None] * y).cholesky_solve(
        torch.linalg.cholesky(matrix + weights.diag_embed())
    ), np.asarray


def time_peer(peer, data, expected, series):
    """Seconds for the whole batch, scaled up from its first `series`."""
    y, weights, times = (x.cpu().numpy() for x in data)
    call, arrange = peer(y[:series], weights[:series], times)
    np.testing.assert_allclose(arrange(call()), expected[:series].cpu(), atol=1e-6)
    return seconds(call, budget=0.5) * len(y) / min(series, len(y))


def forward(y, weights, times):
    return whittaker_smooth(y, ALPHA, weights=weights, times=times)


def with_backward(y, weights, times):
    inputs = [x.detach().requires_grad_() for x in (y, weights, y.new_tensor(ALPHA))]
    grad = torch.randn_like(y)
    return lambda: torch.autograd.grad(
        whittaker_smooth(y=inputs[0], alpha=inputs[2], weights=inputs[1], times=times), inputs, grad
    )


def extra_memory(shape):
    torch.set_num_threads(2)
    with_backward(*make((16, 20, 2)))()
    call = with_backward(*make(shape))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    call()
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return grown * (1 if sys.platform == "darwin" else 1024) / (8 * np.prod(shape))


def named(shape):
    return " × ".join(f"{size:,}" for size in shape)


def time_shape(shape, device):
    data = make(shape, device)
    return seconds(lambda: forward(*data), budget=0.5)


def compare(shape, device):
    data = make(shape, device)
    y, weights, _ = data
    expected = forward(*data)
    ours = seconds(lambda: forward(*data))
    floor = seconds(lambda: y * weights[..., None], budget=0.5)
    both = seconds(with_backward(*data))
    peers = [
        time_peer(rust, data, expected, shape[0]) if find_spec("whitsmooth_rust") else None,
        time_peer(scipy_loop, data, expected, shape[0]),
        time_peer(eilers, data, expected, FEW_SERIES) if find_spec("whittaker_eilers") else None,
        time_peer(dense, data, expected, FEW_SERIES) if shape[1] < 1000 else None,
    ]
    cells = ["–" if peer is None else f"{1e3 * peer:,.1f}" for peer in peers]
    row(named(shape), 1e3 * ours, *cells, min(filter(None, peers)) / ours, both / ours, ours / floor)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = choose_threads(parser).device
    print(machine(), vector_path() if device == "cpu" else torch.cuda.get_device_name(), sep=", ")
    # First, since a child process starts from its parent's peak.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(f"Extra CPU memory, forward and backward ÷ size of y: {pool.apply(extra_memory, SHAPES[:1]):.2f}")

    peers = ("whitsmooth-rust", "SciPy loop", "whittaker-eilers", "dense torch")
    header("B × T × C", "Ours, ms", *peers, "Fastest peer ÷ ours", "With backward ÷ forward", "Ours ÷ `y * w`")
    for shape in SHAPES:
        compare(shape, device)

    header("From B × T × C", "Time at 10 × the length", "Time at 10 × the batch")
    for series, steps, channels in SHAPES:
        base = time_shape((series, steps, channels), device)
        longer = time_shape((series, 10 * steps, channels), device)
        wider = time_shape((10 * series, steps, channels), device)
        row(named((series, steps, channels)), longer / base, wider / base)


if __name__ == "__main__":
    main()
