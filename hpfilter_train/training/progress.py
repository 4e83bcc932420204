"""How a run shows its progress."""

import sys
import time

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar, TQDMProgressBar

STEPS_PER_REDRAW = 10


def progress_display() -> ProgressBar:
    """A bar in a terminal. A log file would keep each of its redraws, so it gets a line for each epoch."""
    return TQDMProgressBar(STEPS_PER_REDRAW) if sys.stdout.isatty() else EpochLines()


class EpochLines(ProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._began = 0.0

    def enable(self) -> None:
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._began = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self._enabled:
            return
        metrics = [f"{name} {value:.4f}" for name, value in sorted(trainer.progress_bar_metrics.items())]
        now = time.perf_counter()
        facts = [f"step {trainer.global_step}", *metrics, f"{now - self._began:.1f} s"]
        print(f"Epoch {trainer.current_epoch}: {', '.join(facts)}", flush=True)
        self._began = now
