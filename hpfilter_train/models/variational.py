"""The head whose output is a distribution over whole curves."""

import math

import torch
from torch import Tensor, nn

from hpfilter_train.checks import require_choice, require_count
from hpfilter_train.data.batch import Batch, real_steps
from hpfilter_train.errors import InputError
from hpfilter_train.methods.whittaker import row_spans
from hpfilter_train.models.heads import Exponent, zero_linear
from hpfilter_train.models.latent import LatentSeries, renyi_bound
from hpfilter_train.models.reconstruction import Reconstruction

ORDERS = (1, 2)
# The alpha of penalty rows that touch padding, which the pull alone then holds.
_LOOSE = 1e-20
# A step without an observation starts with next to no say.
_UNOBSERVED_PRECISION = 0.02


class VariationalHead(nn.Module):
    """A variational autoencoder. It assumes that the channels are a noisy function of smooth latent series.

    The encoder gives the latent series' posterior, and a decoder maps them to the channels. It trains on a bound on the
    evidence of all observations, the hidden ones too, which the encoder does not see.

    Args:
        latents: The number of latent series; by default one for each channel.
        decoder_width: Of the decoder's hidden layer; 0 makes it linear.
        noise: `laplace`, which tolerates outliers, or `gaussian`.
        particles, renyi: The draws, and the order of the bound: 1 is the ELBO, and 0 is importance-weighted.

    >>> import torch
    >>> from hpfilter_train.models import VariationalHead
    >>> head = VariationalHead(width=16, channels=3, latents=2)
    >>> head.decode(torch.zeros(1, 50, 2)).shape
    torch.Size([1, 50, 3])
    """

    exportable = False

    def __init__(
        self,
        width: int,
        channels: int,
        latents: int | None = None,
        decoder_width: int = 32,
        noise: str = "laplace",
        particles: int = 1,
        renyi: float = 1.0,
    ) -> None:
        super().__init__()
        latents = channels if latents is None else latents
        require_count("head.latents", latents)
        require_count("head.decoder_width", decoder_width, 0)
        require_count("head.particles", particles)
        require_choice("head.noise", noise, ("laplace", "gaussian"))
        if not 0 <= renyi <= 1:
            raise InputError(f"head.renyi is {renyi!r}. Set it from 0 to 1; 1 is the ELBO.")
        self.noise = noise
        self.particles = particles
        self.renyi = renyi
        self.evidence = zero_linear(width, latents)
        self.precision = Exponent(width, latents, start=4.0, bound=6.0)
        self.pull = Exponent(None, latents, start=0.05, bound=0.0)
        self.alphas = nn.ModuleList(Exponent(None, latents, start=3.0, bound=0.0) for _ in ORDERS)
        self.scale = Exponent(None, channels, start=0.4, bound=0.0)
        # Both start as the identity, so that training starts from a plain smoother.
        self.lift = zero_linear(channels, latents)
        self.project = zero_linear(latents, channels)
        for layer in (self.lift, self.project):
            nn.init.eye_(layer.weight)
        self.bend = None
        if decoder_width:
            self.bend = nn.Sequential(
                nn.Linear(latents, decoder_width), nn.GELU(), zero_linear(decoder_width, channels)
            )

    def posterior(self, encoded: Tensor, batch: Batch) -> LatentSeries:
        values = batch["values"]
        times = batch["times"]
        real = real_steps(batch["lengths"], values)
        evidence = (self.evidence(encoded) + self.lift(batch["linear"])).to(values.dtype)
        precision = self.precision(encoded) * (_UNOBSERVED_PRECISION + batch["observed"].any(2, keepdim=True)) * real
        spans = [row_spans(times, order).to(values.dtype) for order in ORDERS]
        alphas = [
            (exponent(encoded) * span).where(real[:, order:], _LOOSE)
            for exponent, span, order in zip(self.alphas, spans, ORDERS, strict=True)
        ]
        pull = self.pull(encoded) * nn.functional.pad(spans[0], (0, 0, 1, 0), value=1.0)
        return LatentSeries(evidence, precision, pull, alphas, ORDERS, times)

    def decode(self, latent: Tensor) -> Tensor:
        channels = self.project(latent)
        if self.bend is not None:
            channels = channels + self.bend(latent)
        return channels.to(latent.dtype)

    def log_weights(self, posterior: LatentSeries, values: Tensor, cells: Tensor, count: int) -> Tensor:
        """`log p(y, x) − log q(x) [B, K]` for draws `x`, with `y` the `values` in `cells`."""
        draws, ratio = posterior.sample(count)
        scale = self.scale(values)
        errors = (values.where(cells, 0)[:, :, None] - self.decode(draws)) / scale
        if self.noise == "laplace":
            density = -errors.abs() - (2 * scale).log()
        else:
            density = -errors.square() / 2 - (math.sqrt(2 * math.pi) * scale).log()
        return ratio + density.where(cells[:, :, None], 0).sum((1, 3))

    def forward(self, encoded: Tensor, batch: Batch) -> Reconstruction:
        posterior = self.posterior(encoded, batch)
        loss = None
        if self.training:
            values = batch["target"].where(batch["hidden"], batch["values"])
            cells = batch["observed"] | batch["hidden"]
            bound = renyi_bound(self.log_weights(posterior, values, cells, self.particles), self.renyi)
            loss = -bound.sum() / cells.sum().clamp_min(1)
        return Reconstruction(self.decode(posterior.mean()), loss=loss)

    def sample(self, encoded: Tensor, batch: Batch, count: int, noisy: bool, generator: torch.Generator) -> Tensor:
        """Curves `[B, T, C, K]`; if `noisy`, as they might have been observed."""
        draws, _ = self.posterior(encoded, batch).sample(count, generator)
        curves = self.decode(draws)
        if noisy:
            noise = torch.empty_like(curves).normal_(generator=generator)
            if self.noise == "laplace":
                # A Gaussian whose variance is exponential is a Laplace variable.
                noise *= (2 * torch.empty_like(curves).exponential_(generator=generator)).sqrt()
            curves = curves + self.scale(encoded) * noise
        return curves.mT
