"""The optimiser of the default experiments."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.adamw import adamw
from torch.optim.optimizer import ParamsT

from hpfilter_train.checks import require_fraction

# A weight with fewer rows or columns, such as the last layer's, has too few directions to balance.
FEWEST_DIRECTIONS = 16
# Five steps of this odd polynomial bring a matrix's singular values near 1 (Jordan et al., 2024).
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# The root mean square of AdamW's updates, which lets one learning rate serve both (Liu et al., 2025).
UPDATE_SIZE = 0.2
ADAM_SECOND_MOMENT, EPSILON = 0.999, 1e-8


class Muon(Optimizer):
    """Momentum with orthogonalised updates for the weight matrices, and AdamW for all other parameters.

    `torch.optim.Muon` takes neither convolutions nor vectors, and computes in bfloat16, which is slow on most CPUs.

    >>> import torch
    >>> from hpfilter_train.training import Muon
    >>> layer = torch.nn.Linear(16, 16)
    >>> layer(torch.ones(16)).sum().backward()
    >>> Muon(layer.parameters(), lr=0.01).step()
    """

    def __init__(self, params: ParamsT, lr: float = 0.008, weight_decay: float = 0.1, momentum: float = 0.9) -> None:
        require_fraction("optimizer.momentum", momentum, zero=True)
        if lr < 0 or weight_decay < 0:
            raise ValueError("the learning rate and the weight decay must not be negative")
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                settings = group["lr"], group["weight_decay"], group["momentum"]
                trained = [parameter for parameter in group["params"] if parameter.grad is not None]
                for matrix in filter(_is_matrix, trained):
                    self._orthogonal_step(matrix, *settings)
                self._adamw_step([parameter for parameter in trained if not _is_matrix(parameter)], *settings)
        return loss

    def _orthogonal_step(self, weight: Tensor, lr: float, decay: float, momentum: float) -> None:
        assert weight.grad is not None
        mean = self._states([weight], "exp_avg")[0].lerp_(weight.grad, 1 - momentum)
        direction = _orthogonalised(weight.grad.lerp(mean, momentum).flatten(1))
        size = UPDATE_SIZE * max(direction.shape) ** 0.5
        weight.mul_(1 - lr * decay).sub_(direction.reshape(weight.shape), alpha=lr * size)

    def _adamw_step(self, parameters: list[Tensor], lr: float, decay: float, momentum: float) -> None:
        adamw(
            parameters,
            [parameter.grad for parameter in parameters if parameter.grad is not None],
            self._states(parameters, "exp_avg"),
            self._states(parameters, "exp_avg_sq"),
            [],
            # On the CPU, so that reading the count does not wait for a GPU.
            [self.state[parameter].setdefault("step", torch.zeros((), device="cpu")) for parameter in parameters],
            foreach=True,
            amsgrad=False,
            beta1=momentum,
            beta2=ADAM_SECOND_MOMENT,
            lr=lr,
            weight_decay=decay,
            eps=EPSILON,
            maximize=False,
        )

    def _states(self, parameters: list[Tensor], name: str) -> list[Tensor]:
        for parameter in parameters:
            if name not in self.state[parameter]:
                self.state[parameter][name] = torch.zeros_like(parameter)
        return [self.state[parameter][name] for parameter in parameters]


def _is_matrix(parameter: Tensor) -> bool:
    return parameter.ndim > 1 and min(parameter.flatten(1).shape) >= FEWEST_DIRECTIONS


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + EPSILON)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
