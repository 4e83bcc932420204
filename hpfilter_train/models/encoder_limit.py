"""Runs an encoder that takes only so many steps on series of any length. The head still sees the whole series."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

# What an encoder without a limit of its own gets at once, so that its activations stay small.
MOST_STEPS = 16384


@runtime_checkable
class DeclaresLongest(Protocol):
    longest: int


@dataclass(frozen=True)
class EncoderLimit:
    steps: int
    exact: bool  # whether shorter series are padded to `steps`

    @classmethod
    def of(cls, encoder: nn.Module, window: int | None) -> EncoderLimit:
        """The encoder's own `longest`. Without one, the training `window` is the one length that it surely takes."""
        if isinstance(encoder, DeclaresLongest):
            return cls(int(encoder.longest), exact=False)
        return cls(MOST_STEPS, exact=False) if window is None else cls(window, exact=True)

    def encode(self, encoder: nn.Module, features: Tensor, times: Tensor, lengths: Tensor) -> Tensor:
        # An exported graph cannot branch on the length.
        exporting = torch.compiler.is_exporting()
        if not self.exact and (exporting or features.shape[1] <= self.steps):
            return encoder(features, times, lengths)
        if not exporting and features.shape[1] <= self.steps:
            return encoder(*_padded(features, times, self.steps - features.shape[1]), lengths)[:, : features.shape[1]]
        return self._in_windows(encoder, features, times, lengths)

    def _in_windows(self, encoder: nn.Module, features: Tensor, times: Tensor, lengths: Tensor) -> Tensor:
        """Windows that overlap by half, averaged. The last one ends with the series."""
        series, given, _ = features.shape
        hop = max(1, self.steps // 2)
        wanted_starts = hop * torch.arange(given // hop + 2, device=features.device)
        last_start = wanted_starts.new_full((), given - self.steps).clamp_min(0)
        starts = wanted_starts.minimum(last_start)
        is_new = wanted_starts < last_start + hop
        if not torch.compiler.is_exporting():
            starts, is_new = starts[is_new], is_new[is_new]
        steps = starts[:, None] + torch.arange(self.steps, device=features.device)

        features, times = _padded(features, times, self.steps)
        since_start = times[:, steps] - times[:, starts, None]
        window_lengths = (lengths[:, None] - starts.to(lengths.device)).clamp(1, self.steps)
        encoded = encoder(features[:, steps].flatten(0, 1), since_start.flatten(0, 1), window_lengths.flatten())

        # A window counts least at its ends, where it lacks context.
        rising = torch.arange(1, self.steps + 1, device=features.device, dtype=features.dtype)
        fade = (is_new[:, None] * torch.minimum(rising, rising.flip(0))).reshape(-1, 1)
        faded = encoded.reshape(series, -1, encoded.shape[2]) * fade
        total = faded.new_zeros(series, given + self.steps, faded.shape[2]).index_add(1, steps.flatten(), faded)
        weight = fade.new_zeros(given + self.steps, 1).index_add(0, steps.flatten(), fade)
        return total[:, :given] / weight[:given]


def _padded(features: Tensor, times: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    later = times[:, -1:] + torch.arange(1, steps + 1, device=times.device)
    return pad(features, (0, 0, 0, steps)), torch.cat([times, later], 1)
