"""The Whittaker smoother as a layer for any network: padded batches in, finite values at any times out."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from hpfilter_train.solver.checks import reject, reject_alpha, require_count
from hpfilter_train.solver.derivatives import solve
from hpfilter_train.solver.devices import widest
from hpfilter_train.solver.registry import transforms_active
from hpfilter_train.solver.system import Order, as_orders, as_values, beside, like_given, prepare, without_padding

Start = float | Tensor | Sequence[float] | Sequence[Sequence[float]]


class WhittakerSmoother(nn.Module):
    """The Whittaker–Henderson smoother as a layer, under the assumptions of `whittaker_smooth`. It learns `log_alpha`.

    Args:
        alpha: The start: a number, or with `channels` one for each. A tuple of orders takes one such for each order.
        order: Of the differences, 1 to 6, or a tuple of them.
        channels: With it each channel learns its own alpha, and `y` is `[B, T, channels]`.
        check: False skips the checks that read values, which would make the host wait for a GPU.

    >>> import torch
    >>> from hpfilter_train import WhittakerSmoother
    >>> smoother = WhittakerSmoother(alpha=10.0, channels=2)
    >>> y = torch.tensor([[[1.0, torch.nan], [2.0, torch.nan], [5.0, torch.nan]]])
    >>> curve = smoother(y, times=torch.tensor([0.0, 1.0, 4.0]), at=torch.tensor([2.5, 6.0]))
    >>> curve.detach()
    tensor([[[3.5000, 0.0000],
             [7.0000, 0.0000]]])
    >>> curve.sum().backward()
    >>> smoother.log_alpha.grad.shape
    torch.Size([2])
    """

    def __init__(
        self, alpha: Start = 1600, order: Order = 2, channels: int | None = None, *, check: bool = True
    ) -> None:
        super().__init__()
        if channels is not None:
            require_count("channels", channels, 1)
        self.order = order
        self.channels = channels
        self.check = check
        self.log_alpha = nn.Parameter(_start(alpha, order, channels).log().to(torch.get_default_dtype()))

    @property
    def alpha(self) -> Tensor:
        """`[orders, channels]`, without the first axis for a single order, and without the second for no `channels`."""
        return self.log_alpha.exp()

    def forward(
        self,
        y: Tensor,
        weights: Tensor | None = None,
        times: Tensor | None = None,
        lengths: Tensor | Sequence[int] | None = None,
        at: Tensor | None = None,
    ) -> Tensor:
        """The fit, which is 0 in a channel without an observation.

        Args:
            y: With `weights` and `times`, as for `whittaker_smooth`.
            lengths: `[B]`, the steps of each series. Its padding may hold anything, and the fit is 0 there.
            at: `[Q]` or `[B, Q]`, in any order. The result is the curve at these times, with `Q` steps.
        """
        values, system, ranks = prepare(y, self._alphas(as_values("y", y)), weights, times, self.order, self.check)
        series, steps, _channels = values.shape
        # Neither a compiled graph nor vmap can branch on a value.
        checking = self.check and not torch.compiler.is_compiling() and not transforms_active()
        real = values.new_ones((series, steps, 1), dtype=torch.bool)
        if lengths is not None:
            system, real = without_padding(values, system, lengths)
            if checking:
                ends = torch.as_tensor(lengths)
                reject("lengths", ends, (ends < 0) | (ends > steps), f"Give 0 to {steps}, the steps that y has.")
            values = values.where(real, torch.nan)
            if system.times is not None:
                system = system._replace(times=_continued(system.times, real))
        has_observation = (~values.isnan() & (system.weights != 0)).any(1, keepdim=True)
        # Extrapolation would magnify the rounding of a float32 fit.
        precise = values if at is None else values.to(widest(values.device))
        fit = solve(precise, None, system, ranks).where(real & has_observation, 0)
        if at is not None:
            wanted = _wanted_times(at, values, checking)
            fit = _curve_at(wanted, fit, system.times, real.sum(1), system.orders)
        return like_given(fit.to(values.dtype), y)

    def _alphas(self, y: Tensor) -> Tensor | Sequence[Tensor]:
        alpha = self.alpha
        if self.channels is not None:
            if y.ndim != 3 or y.shape[2] != self.channels:
                raise ValueError(
                    f"y has shape {list(y.shape)}, but the smoother has channels={self.channels}. Give "
                    f"[B, T, {self.channels}]."
                )
            alpha = alpha[..., None, None, :]
        return alpha.unbind() if isinstance(self.order, Sequence) else alpha

    def extra_repr(self) -> str:
        return f"order={self.order}, channels={self.channels}"


def _start(alpha: Start, order: Order, channels: int | None) -> Tensor:
    """`alpha` in the shape of the parameter."""
    start = torch.as_tensor(alpha, dtype=torch.float64).detach()
    count, width = len(as_orders(order)), channels or 1
    if start.numel() != count and start.shape != ((count, width) if isinstance(order, Sequence) else (width,)):
        choice = f"one number, or {channels} for the channels," if channels else "one number"
        raise ValueError(f"alpha does not match order={order!r}. Give {choice} for each order.")
    reject_alpha("alpha", start)
    start = start.reshape(count, -1).expand(count, width)
    start = start if channels else start[:, 0]
    return start if isinstance(order, Sequence) else start[0]


def _continued(times: Tensor, real: Tensor) -> Tensor:
    """`times [., T, 1]`, going on through the padding at their mean step, since the solver needs them to increase."""
    if times.shape[0] == 1:
        real = real.any(0, keepdim=True)
    count, padded = real.sum(1, keepdim=True), (~real).cumsum(1)
    steps = torch.arange(times.shape[1], device=times.device)[:, None]
    last = times.where(steps == count - 1, 0).sum(1, keepdim=True)
    # After a single time any step will do that rounding does not lose.
    step = torch.where(count > 1, (last - times[:, :1]) / (count - 1), 1 + last.abs())
    return times.where(real, last + step * padded)


def _wanted_times(at: Tensor, y: Tensor, checking: bool) -> Tensor:
    """`[B, Q]`"""
    wanted = beside(y, "at", at).to(widest(y.device))
    series = y.shape[0]
    if wanted.ndim not in (1, 2) or wanted.shape[:-1] not in ((), (1,), (series,)):
        raise ValueError(f"at has shape {list(wanted.shape)}. Give [Q], or [{series}, Q] for each series its own.")
    if checking:
        reject("at", wanted, ~wanted.isfinite(), "Give finite times, in the unit of times.")
    return wanted.expand(series, -1).contiguous()


def _curve_at(at: Tensor, fit: Tensor, times: Tensor | None, lengths: Tensor, orders: list[int]) -> Tensor:
    """Lagrange interpolation of `fit [B, T, C]` through up to `order` steps on each side, for `lengths [B, 1]`.

    Beyond an end that is the polynomial which the penalty leaves free. Adding `at` to the solve as gaps would instead
    add rows to the penalty, so that each value depended on the other times asked for.
    """
    series, steps, channels = fit.shape
    grid = torch.arange(steps, device=fit.device, dtype=at.dtype) if times is None else times[..., 0]
    grid = grid.expand(series, -1).contiguous()
    following = torch.searchsorted(grid, at.detach(), right=True).minimum(lengths)[..., None]
    ends = lengths[..., None]
    reach = torch.where((following == 0) | (following == ends), min(orders), max(orders))
    offsets = torch.arange(-max(orders), max(orders), device=fit.device)
    index = following + offsets
    used = (index >= 0) & (index < ends) & (offsets >= -reach) & (offsets < reach)
    # The unused nodes point at one further, blank step.
    index = index.where(used, steps).flatten(1)
    nodes = pad(grid, (0, 1)).gather(1, index).view_as(used)
    values = pad(fit, (0, 0, 0, 1)).gather(1, index[..., None].expand(-1, -1, channels))

    pairs = used[..., None] & used[..., None, :] & (offsets[:, None] != offsets)
    distances = (nodes[..., None] - nodes[..., None, :]).where(pairs, 1)
    basis = ((at[..., None] - nodes)[..., None, :] / distances).where(pairs, 1).prod(-1)
    return (basis[..., None] * values.view(*used.shape, channels)).sum(2)
