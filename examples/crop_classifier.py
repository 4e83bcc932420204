"""Trains a crop classifier end to end through the smoother, and the same classifier after linear interpolation.

    python examples/crop_classifier.py fields.npz

The file holds `values [N, T, C]` with NaN for clouds, increasing dates or numbers `time [T]`, and `labels [N]`.
"""

import argparse
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from hpfilter_train import WhittakerSmoother

# A rarer crop would have too few fields to test on.
FEWEST_FIELDS = 20
TEST_SHARE = 0.3
WIDTH, BATCH_SIZE = 32, 64
# The few log alphas must be able to move by whole units.
LEARNING_RATE, ALPHA_LEARNING_RATE = 3e-3, 5e-2


class Fields(NamedTuple):
    """Each field on its own clear dates, padded to the longest."""

    values: Tensor  # [N, T, C]
    times: Tensor  # [N, T]
    lengths: Tensor  # [N]
    labels: Tensor  # [N]

    def take(self, index: Tensor) -> "Fields":
        return Fields(*(part[index] for part in self))


class Smoothing(nn.Module):
    """The smoother's curve on a regular grid. With `weighing`, an MLP gives each observation its weight."""

    def __init__(self, channels: int, grid: Tensor, weighing: bool) -> None:
        super().__init__()
        # With first differences in the penalty, the curve levels off beyond a field's first and last date.
        self.smoother = WhittakerSmoother(alpha=(0.1, 0.1), order=(1, 2), channels=channels)
        self.weigh = nn.Sequential(nn.Linear(2 * channels, WIDTH), nn.GELU(), nn.Linear(WIDTH, 1)) if weighing else None
        self.grid = grid

    def forward(self, fields: Fields) -> Tensor:
        weights = None
        if self.weigh is not None:
            residuals = fields.values - self.smoother(fields.values, None, fields.times, fields.lengths).detach()
            weights = 2 * self.weigh(torch.cat([fields.values, residuals], 2).nan_to_num()).sigmoid()
        return self.smoother(fields.values, weights, fields.times, fields.lengths, at=self.grid)


class AlreadyOnGrid(nn.Module):
    def forward(self, fields: Fields) -> Tensor:
        return fields.values


def interpolated(fields: Fields, grid: Tensor) -> Fields:
    """Linear interpolation, with 0 for a channel that has no observation, as the smoother gives."""
    curves = torch.zeros(len(fields.values), len(grid), fields.values.shape[2])
    for curve, values, times in zip(curves.numpy(), fields.values.numpy(), fields.times.numpy(), strict=True):
        observed = ~np.isnan(values)
        for channel in np.flatnonzero(observed.any(0)):
            clear = observed[:, channel]
            curve[:, channel] = np.interp(grid.numpy(), times[clear], values[clear, channel])
    return Fields(curves, grid.expand(len(curves), -1), torch.full_like(fields.lengths, len(grid)), fields.labels)


class Classifier(nn.Module):
    """A small temporal convolutional network, behind a `front` that brings the fields onto the grid."""

    def __init__(self, front: nn.Module, channels: int, steps: int, crops: int) -> None:
        super().__init__()
        self.front = front
        self.network = nn.Sequential(
            nn.Conv1d(channels, WIDTH, 3, padding=1),
            nn.GELU(),
            nn.Conv1d(WIDTH, WIDTH, 3, padding=1),
            nn.GELU(),
            nn.Flatten(),
            nn.Dropout(0.3),
            nn.Linear(WIDTH * steps, crops),
        )

    def forward(self, fields: Fields) -> Tensor:
        return self.network(self.front(fields).mT)


def train(model: Classifier, fields: Fields, epochs: int) -> None:
    alphas = [parameter for name, parameter in model.named_parameters() if name.endswith("log_alpha")]
    others = [parameter for name, parameter in model.named_parameters() if not name.endswith("log_alpha")]
    groups = [{"params": others}, {"params": alphas, "lr": ALPHA_LEARNING_RATE, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        for index in torch.randperm(len(fields.labels)).split(BATCH_SIZE):
            batch = fields.take(index)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch), batch.labels).backward()
            optimizer.step()
        schedule.step()


def load(path: str) -> tuple[Tensor, Tensor, Tensor]:
    """The values, the times in units of their median step, and the crops' numbers, without the rare crops."""
    with np.load(path) as file:
        if missing := {"values", "time", "labels"} - set(file):
            raise SystemExit(f"{path} lacks {', '.join(sorted(missing))}. Save them with numpy.savez.")
        values, time, labels = file["values"], file["time"], file["labels"]
    if values.ndim != 3 or (labels.shape, time.shape) != (values.shape[:1], values.shape[1:2]):
        shapes = f"values {values.shape}, time {time.shape} and labels {labels.shape}"
        raise SystemExit(f"{path} has {shapes}. Give [N, T, C], [T] and [N].")
    names, counts = np.unique(labels, return_counts=True)
    common = names[counts >= FEWEST_FIELDS]
    if len(common) < 2:
        raise SystemExit(f"{path} has {len(common)} crops with {FEWEST_FIELDS} fields or more. Give at least two.")
    kept = np.isin(labels, common)
    times = (time - time[0]) / np.median(np.diff(time))
    return torch.tensor(values[kept]).float(), torch.tensor(times), torch.tensor(common.searchsorted(labels[kept]))


def on_own_dates(values: Tensor, times: Tensor, labels: Tensor, keep: float) -> Fields:
    """Each field keeps a random share of the dates on which it shows anything."""
    clear = ~values.isnan().all(2) & (torch.rand(values.shape[:2]) < keep)
    own_values = [field[dates] for field, dates in zip(values, clear, strict=True)]
    own_times = [times[dates] for dates in clear]
    return Fields(pad_sequence(own_values, True, torch.nan), pad_sequence(own_times, True), clear.sum(1), labels)


def compare(values: Tensor, times: Tensor, labels: Tensor, seed: int, keep: float, epochs: int) -> dict[str, float]:
    """Each front's test accuracy in percent. They share the split, the dates, the network's start and the batches."""
    torch.manual_seed(seed)
    count, steps, channels = values.shape
    testing, training = torch.randperm(count).tensor_split([round(TEST_SHARE * count)])
    mean = values[training].nanmean((0, 1))
    deviation = (values[training] - mean).square().nanmean((0, 1)).sqrt()
    fields = on_own_dates((values - mean) / deviation, times, labels, keep)
    grid = torch.linspace(0, times[-1], steps, dtype=times.dtype)
    fronts = {
        "linear interpolation": (AlreadyOnGrid(), interpolated(fields, grid)),
        "smoother, learned alpha": (Smoothing(channels, grid, weighing=False), fields),
        "smoother, learned alpha and weights": (Smoothing(channels, grid, weighing=True), fields),
    }
    accuracies = {}
    for name, (front, inputs) in fronts.items():
        torch.manual_seed(seed)
        model = Classifier(front, channels, steps, int(labels.max()) + 1)
        train(model, inputs.take(training), epochs)
        with torch.no_grad():
            predicted = model.eval()(inputs.take(testing)).argmax(1)
        accuracies[name] = 100 * (predicted == labels[testing]).float().mean().item()
    return accuracies


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("--keep", type=float, default=0.5, help="the share of its dates that a field keeps")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=20)
    args = parser.parse_args(arguments)
    if args.seeds < 2 or args.epochs < 1 or not 0 < args.keep <= 1:
        parser.error("give at least 2 --seeds and 1 of --epochs, and a --keep above 0 and at most 1")
    values, times, labels = load(args.path)
    print(f"{len(labels)} fields of {labels.max() + 1} crops. Test accuracy, and the gain with its standard error:")
    runs = [compare(values, times, labels, seed, args.keep, args.epochs) for seed in range(args.seeds)]
    accuracies = np.array([list(run.values()) for run in runs]).T
    for name, own, gains in zip(runs[0], accuracies, accuracies - accuracies[0], strict=True):
        print(f"{name:36} {own.mean():5.1f}%  {gains.mean():+.1f} ± {gains.std(ddof=1) / len(gains) ** 0.5:.1f}")


if __name__ == "__main__":
    main()
