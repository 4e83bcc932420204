"""Launches every kernel, forward and backward, at sizes that do not divide a block. For compute-sanitizer."""

import torch

from hpfilter_train.solver import (
    coupled_posterior,
    one_sided_smooth,
    solveh_banded,
    whittaker_posterior,
    whittaker_smooth,
)


def launch_all(device):
    results = []
    for order in range(1, 8):
        for shape in ((37, 45, 1), (7, 33, 5), (1, 4099, 2)):
            y, weights = (torch.rand(shape, dtype=torch.float64, device=device).requires_grad_() for _ in range(2))
            alpha = torch.tensor(3.0, device=device, requires_grad=True)
            band = torch.rand(shape[0], order + 1, shape[1], dtype=torch.float64, device=device)
            band[:, -1] += 2 * order
            total = solveh_banded(band.requires_grad_(), y).sum()
            if order <= 6:
                posterior = whittaker_posterior(y, alpha, weights=weights, order=order)
                total = total + posterior.mean.sum() + posterior.logdet.sum()
                total = total + whittaker_smooth(y, alpha, weights=weights, order=order).sum()
                total = total + one_sided_smooth(y, alpha, weights=weights, order=order).sum()
            total.backward()
            results.append(y.grad)
    # Every size of a last group of rows, a block of several warps, and more columns than a block has threads.
    for channels, lags in (*((count, 2) for count in range(1, 9)), (35, 1), (67, 3)):
        y = torch.rand(3, 6, channels, device=device, requires_grad=True)
        filters = torch.rand(lags + 1, channels, channels, device=device, requires_grad=True)
        posterior = coupled_posterior(y, filters, y[:, lags:] + 1, weights=y + 1, lengths=[6, 5, 1], samples=2)
        posterior.mean.sum().backward()
        results += [y.grad, filters.grad, *posterior]
    return all(result.isfinite().all() for result in results)


if __name__ == "__main__":
    raise SystemExit(not launch_all("cuda"))
