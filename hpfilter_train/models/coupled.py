"""The head whose solver fills each channel from the others too."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from hpfilter_train.checks import require_count
from hpfilter_train.data.batch import Batch, real_steps
from hpfilter_train.methods.whittaker import row_spans
from hpfilter_train.models.autoregression import correlated_groups, fit_whitened_autoregression
from hpfilter_train.models.heads import FACTOR_BOUND, Exponent, Mean
from hpfilter_train.models.reconstruction import Reconstruction
from hpfilter_train.solver import coupled_smooth

# An observation's weight, in multiples of the precision of its channel's innovations: at the start, and in the first
# solve, which keeps the observations.
START_WEIGHT, FIRST_WEIGHT = 10.0, 300.0
START_PULL = 0.01
# By default the filters take as many lags as fit into a band this wide, since the solve grows with its square.
USUAL_BAND, MOST_LAGS = 32, 26
# For each channel: the cycle and the other series' prediction, from the baseline.
INPUTS = 2
# In steps. Observations that are closer than this are not tied any harder.
SHORTEST_SPAN = 0.1


class CoupledHead(nn.Module):
    """The Kalman smoother of a vector autoregression, whose noise and mean the encoder sets at each step.

    It solves `z = argmin Σ w (y − z)² + Σ v (z − μ)² + Σ α (Σ_k B_k (z − μ)[t − k])²`. The filters `B` are learned, and
    start from a least-squares fit to the training data. The encoder also gets a first solve with constant weights.
    A baseline enters as an exogenous input, through filters of its own. On uneven dates `α` is divided by the time
    since the step before.

    Args:
        lags: Of the filters. By default, more the fewer channels there are.
        group: The most channels that are coupled with each other. More are cut into groups of correlated ones.

    >>> import numpy as np
    >>> from hpfilter_train.training import ReconstructionData, ReconstructionModule
    >>> data = ReconstructionData(np.sin(np.arange(300)[:, None] / [5, 9]), window=48, batch_size=4)
    >>> module = ReconstructionModule.for_data(data, head="coupled")
    >>> module(next(iter(data.train_dataloader()))).shape
    torch.Size([4, 48, 2])
    """

    FEATURES_PER_CHANNEL = 2
    members: Tensor  # [groups, size]: the channels, filled up with the number of a blank one
    place: Tensor  # [C]: each channel's among the members
    start: Tensor  # [groups, lags + 1, size, (1 + INPUTS) · size]
    is_fitted: Tensor

    def __init__(self, width: int, channels: int, lags: int | None = None, group: int = 40) -> None:
        super().__init__()
        require_count("head.group", group)
        groups = -(-channels // group)
        size = -(-channels // groups)
        self.lags = min(max(USUAL_BAND // size - 1, 1), MOST_LAGS) if lags is None else lags
        require_count("head.lags", self.lags)
        self.register_buffer("members", torch.arange(groups * size).clamp_max(channels).view(groups, size))
        self.register_buffer("place", torch.arange(channels))
        # Until they are fitted, the filters take first differences.
        differences = pad(torch.tensor([1.0, -1.0]), (0, self.lags - 1))[:, None, None] * torch.eye(
            size, (1 + INPUTS) * size
        )
        self.register_buffer("start", differences.repeat(groups, 1, 1, 1))
        self.register_buffer("is_fitted", torch.tensor(False))
        self.change = nn.Parameter(torch.zeros_like(self.start))
        # It changes the innovations' covariance in proportion, however large the filters are.
        self.mixing = nn.Parameter(torch.zeros(groups, 1, size, size))
        self.mean = Mean(width, channels)
        self.alpha = Exponent(width, channels, 1.0, FACTOR_BOUND)
        self.weights = Exponent(width, channels, START_WEIGHT, FACTOR_BOUND)
        self.pull = Exponent(width, channels, START_PULL, FACTOR_BOUND)

    def _filters(self) -> tuple[Tensor, Tensor]:
        """On the channels, and on the baseline. Weight decay draws them back to their start."""
        size = self.members.shape[1]
        filters = self.start + self.mixing @ self.start + self.change
        return filters[..., :size], filters[..., size:]

    def _precision(self) -> Tensor:
        """`[C]`: of each channel's innovations given the others', at the start."""
        size = self.members.shape[1]
        return self.start[:, 0, :, :size].square().sum(1).flatten()[self.place]

    @torch.no_grad()
    def fit_to(self, batch: Batch) -> None:
        """Start the filters from these training series, unless they have been trained or started before."""
        if self.is_fitted:
            return
        self.members.copy_(correlated_groups(batch, *self.members.shape))
        self.place.copy_(self.members.flatten().argsort(stable=True)[: len(self.place)])
        self._start_from(batch["linear"], batch)
        # Straight lines through the gaps blur what ties the channels, so a second fit takes the smoother's fill.
        self._start_from(self._first_solve(batch, self._exogenous(batch)), batch)
        self.is_fitted.fill_(True)

    def _start_from(self, filled: Tensor, batch: Batch) -> None:
        grouped = self._grouped(filled), self._inputs(batch), self._grouped(batch["observed"])
        for group, start in enumerate(self.start):
            values, inputs, observed = (cells[:, :, group] for cells in grouped)
            start.copy_(fit_whitened_autoregression(values, inputs, observed, self.lags))

    def features(self, batch: Batch) -> Tensor:
        """`[B, T, 2C]`: how far the first solve departs from linear interpolation, and its innovations."""
        exogenous = self._exogenous(batch)
        first = self._first_solve(batch, exogenous)
        innovations = self._ungrouped(_filtered(self._grouped(first), self._filters()[0]) + exogenous)
        return torch.cat([4 * (first - batch["linear"]), innovations], 2).asinh()

    def _first_solve(self, batch: Batch, exogenous: Tensor) -> Tensor:
        values = batch["values"]
        weights = FIRST_WEIGHT * self._precision() * batch["observed"]
        return self._solve(
            values, weights, torch.full_like(values, START_PULL), torch.ones_like(values), exogenous, batch
        )

    def forward(self, encoded: Tensor, batch: Batch) -> Reconstruction:
        # A smooth channel needs smaller corrections than the noise of the optimiser's steps would leave.
        mean = batch["level"] + self.mean(encoded, batch) * self._precision() ** -0.25
        parts = {"prior": mean, "alpha": self.alpha(encoded), "weights": self.weights(encoded)}
        weights = parts["weights"] * self._precision() * batch["observed"]
        fit = self._solve(
            batch["values"] - mean, weights, self.pull(encoded), parts["alpha"], self._exogenous(batch), batch
        )
        return Reconstruction(mean + fit, parts)

    def _grouped(self, cells: Tensor, blank: float = 0) -> Tensor:
        """`[B, T, groups, size]`"""
        return pad(cells, (0, 1), value=blank)[..., self.members]

    def _ungrouped(self, cells: Tensor) -> Tensor:
        return cells.flatten(2)[..., self.place]

    def _inputs(self, batch: Batch) -> Tensor:
        blank = torch.zeros_like(batch["values"])
        layers = batch["baseline"][..., :INPUTS].unbind(3) if "baseline" in batch else [blank] * INPUTS
        return torch.cat([self._grouped(layer) for layer in layers], 3)

    def _exogenous(self, batch: Batch) -> Tensor:
        """What the baseline adds to the innovations."""
        if "baseline" not in batch:
            return self._grouped(torch.zeros_like(batch["values"]))
        return _filtered(self._inputs(batch), self._filters()[1])

    def _solve(
        self, y: Tensor, weights: Tensor, pull: Tensor, alpha: Tensor, exogenous: Tensor, batch: Batch
    ) -> Tensor:
        real = real_steps(batch["lengths"], y)
        # The variance of an innovation grows with the time since the step before.
        spans = pad(row_spans(batch["times"], 1), (0, 0, 1, 0), value=1.0).clamp_min(SHORTEST_SPAN).to(alpha.dtype)
        alpha = self._grouped(alpha / spans * real, 1)
        filters = self._filters()[0]

        def with_earlier_steps(cells: Tensor, blank: float) -> Tensor:
            """They have no observation, and give the first steps a penalty too."""
            return pad(cells, (0, 0, 0, 0, self.lags, 0), value=blank)

        # The exogenous input adds a linear term to the objective, which the solver takes as part of its observations.
        total = with_earlier_steps(self._grouped(weights + pull, 1), START_PULL)
        pushed = with_earlier_steps(self._grouped(weights * y), 0) - _filtered_transposed(alpha * exogenous, filters)
        series, groups = y.shape[0], len(self.members)
        observations, total, alpha = (cells.movedim(2, 1).flatten(0, 1) for cells in (pushed / total, total, alpha))
        # Moved first, since a sum on the CPU is not page-locked, and its copy would wait for a GPU.
        lengths = batch["lengths"].to(y.device, non_blocking=True) + self.lags
        fit = coupled_smooth(
            observations,
            filters[0] if groups == 1 else filters.repeat(series, 1, 1, 1),
            alpha,
            weights=total,
            lengths=lengths[:, None].expand(-1, groups).flatten(),
            check=False,
        )
        return self._ungrouped(fit[:, self.lags :].unflatten(0, (series, groups)).movedim(1, 2)).where(real, 0)


def _filtered(cells: Tensor, filters: Tensor) -> Tensor:
    """`Σ_k filters[k] cells[t − k]` in each group, for `cells [B, T, groups, K]` that are 0 before their start."""
    taps = filters.shape[1]
    windows = pad(cells, (0, 0, 0, 0, taps - 1, 0)).unfold(1, taps, 1)
    with torch.autocast(cells.device.type, enabled=False):
        return torch.einsum("btgjk,gkij->btgi", windows, filters.flip(1))


def _filtered_transposed(cells: Tensor, filters: Tensor) -> Tensor:
    """It has the filters' lags as further steps at its start."""
    return _filtered(pad(cells, (0, 0, 0, 0, 0, filters.shape[1] - 1)), filters.flip(1).mT)
