"""The solver's bandwidth and the training throughput of a GPU, beside the CPU's: `python -m benchmarks.gpu_speed`.

The bandwidth counts each input and the output once, so it is below what the kernels really move.
"""

import argparse
import logging
import math
import time
import warnings

import torch
from lightning.pytorch import Callback, Trainer

from benchmarks.solver_speed import ALPHA, SHAPES, make, named, with_backward
from benchmarks.timing import header, machine, row, seconds
from hpfilter_train import coupled_smooth, whittaker_smooth
from hpfilter_train.data import DateSplit, make_synthetic
from hpfilter_train.solver.devices import describe
from hpfilter_train.training import LossGuard, NormalizationGuard, ReconstructionData, ReconstructionModule

# Series, steps, channels and lags.
COUPLED_SHAPES = ((32, 96, 7, 3), (256, 36, 10, 1), (32, 48, 35, 1))
HEADS = ("prior", "coupled", "variational")
# Seconds for each timing of a solve.
BUDGET = 0.3
WARM_UP_STEPS = 8


def copy_bandwidth(device, cells=1 << 26):
    source = torch.ones(cells, dtype=torch.float64, device=device)
    return 2 * source.nbytes / seconds(source.clone, BUDGET)


def time_whittaker(shape, device, peak):
    def solve(y, weights, times):
        return whittaker_smooth(y, ALPHA, weights=weights, times=times, check=False)

    on_cpu, there = make(shape), make(shape, device)
    torch.testing.assert_close(solve(*there).cpu(), solve(*on_cpu), rtol=1e-8, atol=1e-8)
    forward = seconds(lambda: solve(*there), BUDGET)
    bandwidth = (sum(part.nbytes for part in there) + there[0].nbytes) / forward
    both, cpu = seconds(with_backward(*there), BUDGET), seconds(lambda: solve(*on_cpu), BUDGET)
    row(named(shape), 1e3 * forward, round(bandwidth / 1e9), f"{bandwidth / peak:.0%}", both / forward, cpu / forward)


def time_coupled(shape, device):
    *sizes, lags = shape
    channels = sizes[2]
    on_cpu = [torch.rand(sizes), torch.randn(lags + 1, channels, channels) / math.sqrt(channels)]
    on_cpu = [part.double() for part in on_cpu]
    there = [part.to(device) for part in on_cpu]
    torch.testing.assert_close(coupled_smooth(*there, 1.0).cpu(), coupled_smooth(*on_cpu, 1.0), rtol=1e-8, atol=1e-8)
    forward = seconds(lambda: coupled_smooth(*there, 1.0, check=False), BUDGET)
    cpu = seconds(lambda: coupled_smooth(*on_cpu, 1.0, check=False), BUDGET)
    row(f"{named(sizes)}, {lags}", 1e3 * forward, cpu / forward)


def series_per_second(head, batch_size, accelerator, steps):
    """With the loading, the masks and both guards. The loss guard waits for the device in each step."""
    series = make_synthetic(batch_size, channels=10)
    data = ReconstructionData(series, masking="dates", split=DateSplit(), batch_size=batch_size, steps_per_epoch=1000)
    ends = []

    class Clock(Callback):
        def on_train_batch_end(self, *_):
            ends.append(time.perf_counter())

    trainer = Trainer(
        accelerator=accelerator,
        devices=1,
        max_steps=WARM_UP_STEPS + steps,
        limit_val_batches=0,
        gradient_clip_val=1.0,
        callbacks=[NormalizationGuard(), LossGuard(), Clock()],
        barebones=True,
    )
    trainer.fit(ReconstructionModule.for_data(data, head=head), data)
    return batch_size * steps / (ends[-1] - ends[-1 - steps])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=("cuda", "cpu"))
    device = torch.zeros(1, device=parser.parse_args().device).device
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
    peak = copy_bandwidth(device)
    print(f"{machine()}\n{describe(device)}. A copy moves {peak / 1e9:.0f} GB/s.")

    header("Whittaker, B × T × C", "ms", "GB/s", "Of a copy's", "With backward ÷ forward", "CPU ÷ this")
    for shape in SHAPES:
        time_whittaker(shape, device, peak)
    header("Coupled, B × T × C, lags", "ms", "CPU ÷ this")
    for shape in COUPLED_SHAPES:
        time_coupled(shape, device)
    header("Training on 120 steps × 10 channels", "Batch", "Series a second", "On the CPU")
    for head in HEADS:
        for batch_size in (32, 256):
            rates = series_per_second(head, batch_size, device.type, 30), series_per_second(head, batch_size, "cpu", 4)
            row(f"head={head}", batch_size, *map(round, rates))


if __name__ == "__main__":
    main()
