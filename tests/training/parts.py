"""A user's own encoders, losses, metrics and data sources."""

import numpy as np
import torch
from lightning.pytorch import Callback
from torch import nn
from torchmetrics import MaxMetric

from hpfilter_train.models import Reconstruction
from tests.helpers import station


class DeclaredWindow(nn.Module):
    longest = 16

    def __init__(self, features, **_):
        super().__init__()
        self.embed = nn.Linear(features, 8)

    def forward(self, features, times, lengths):
        assert features.shape[1] <= self.longest
        return self.embed(features)


class ExactWindow(nn.Module):
    """Mixes the steps with a matrix, so it takes no other length."""

    def __init__(self, features, **_):
        super().__init__()
        self.embed = nn.Linear(features, 8)
        self.mix = nn.Linear(24, 24)

    def forward(self, features, times, lengths):
        return self.mix(self.embed(features).mT).mT


class OwnHead(nn.Module):
    """Its objective pulls `offset` to 1, which the run's loss would never do."""

    def __init__(self, width, channels, **_):
        super().__init__()
        self.predict = nn.Linear(width, channels)
        self.offset = nn.Parameter(torch.zeros(()))

    def forward(self, encoded, batch):
        values = batch["linear"] + 0.01 * self.predict(encoded)
        return Reconstruction(values, loss=values.square().mean() + (self.offset - 1) ** 2)


class LaplaceLoss(nn.Module):
    """With a learned scale, and a count of its calls."""

    def __init__(self, **_):
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(()))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, values, batch):
        self.calls += 1
        return (values - batch["target"])[batch["hidden"]].abs().mean() / self.log_scale.exp() + self.log_scale


class LogsAMetric(Callback):
    def on_validation_batch_end(self, trainer, module, fit, batch, index):
        metric = MaxMetric()
        metric.update(torch.tensor(7.0))
        module.log("val/seven", metric.compute(), batch_size=1)


class StopAtEpochTwo(Callback):
    def on_train_batch_start(self, trainer, module, batch, index):
        if trainer.current_epoch == 2 and index == 1 and trainer.ckpt_path is None:
            raise SystemExit(143)


class Waves(torch.utils.data.Dataset):
    """Makes each series when it is asked for, and notes which it made."""

    def __init__(self, count, steps=50):
        self.count, self.steps, self.made = count, steps, []

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if index >= self.count:
            raise IndexError(index)
        self.made.append(index)
        rng = np.random.default_rng(index)
        steps = np.arange(self.steps - index % 3)
        return torch.tensor(10 + np.sin(steps[:, None] / [3, 5] + rng.uniform(0, 6, 2)), dtype=torch.float32)


class WaveStream(torch.utils.data.IterableDataset):
    def __init__(self, count):
        self.waves = Waves(count)

    def __iter__(self):
        return iter(self.waves)


def source(kind, **_):
    """`kind` is also the name of a setting under `data`, and this function's own comes first."""
    frame = station(200).set_index("time")
    match kind:
        case "frame":
            return frame
        case "array":
            return frame.to_numpy()
        case "xarray":
            return frame.to_xarray()
        case "dataset":
            return Waves(30)
