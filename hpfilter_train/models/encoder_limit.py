"""Runs an encoder that takes only so many steps on series of any length. The head still sees the whole series."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

# More than the usual tables of positions hold, and still cheap for an encoder with full attention.
TRIAL_STEPS = 1025


@runtime_checkable
class DeclaresLongest(Protocol):
    longest: int


@dataclass(frozen=True)
class EncoderLimit:
    steps: int
    exact: bool  # whether shorter series are padded to `steps`

    def encode(self, encoder: nn.Module, features: Tensor, times: Tensor, lengths: Tensor) -> Tensor:
        # An exported graph cannot branch on the length.
        if torch.compiler.is_exporting() and not self.exact:
            return encoder(features, times, lengths)
        if features.shape[1] > self.steps:
            return self._in_windows(encoder, features, times, lengths)
        if self.exact:
            return self._padded(encoder, features, times, lengths)
        return encoder(features, times, lengths)

    def _padded(self, encoder: nn.Module, features: Tensor, times: Tensor, lengths: Tensor) -> Tensor:
        given = features.shape[1]
        missing = self.steps - given
        later = times[:, -1:] + torch.arange(1, missing + 1, device=times.device)
        encoded = encoder(pad(features, (0, 0, 0, missing)), torch.cat([times, later], 1), lengths)
        return encoded[:, :given]

    def _in_windows(self, encoder: nn.Module, features: Tensor, times: Tensor, lengths: Tensor) -> Tensor:
        given = features.shape[1]
        last_start = given - self.steps
        starts = [*range(0, last_start, max(1, self.steps // 2)), last_start]
        # A window has least say at its ends, where it lacks context.
        rising = torch.arange(1, self.steps + 1, device=features.device, dtype=features.dtype)
        fade = torch.minimum(rising, rising.flip(0))[:, None]
        total = None
        weight = features.new_zeros(given, 1)
        for start in starts:
            window = slice(start, start + self.steps)
            since_start = times[:, window] - times[:, start, None]
            encoded = encoder(features[:, window], since_start, (lengths - start).clamp(1, self.steps))
            if total is None:
                total = features.new_zeros(len(features), given, encoded.shape[2])
            total[:, window] += encoded * fade
            weight[window] += fade
        assert total is not None
        return total / weight


def find_limit(encoder: nn.Module, features: int, window: int) -> EncoderLimit | None:
    """The encoder's own `longest`; or the training `window`, if the encoder fails on a longer series."""
    if isinstance(encoder, DeclaresLongest):
        return EncoderLimit(int(encoder.longest), exact=False)
    steps = max(TRIAL_STEPS, window + 1)
    times = torch.arange(steps, dtype=torch.float64)[None]
    try:
        with torch.no_grad():
            encoder(torch.zeros(1, steps, features), times, torch.tensor([steps]))
    except (RuntimeError, IndexError, ValueError, AssertionError):
        return EncoderLimit(window, exact=True)
    return None
