"""A picture of the first validation batch, for wandb to show as training goes."""

import tempfile
from pathlib import Path

import numpy as np
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import WandbLogger
from torch import Tensor

from hpfilter_train.data.batch import Batch
from hpfilter_train.data.profile import Profile

# A picture takes as long as dozens of training steps.
MOST_PICTURES = 10
MOST_CHANNELS = 3
MOST_STEPS = 200


def log_validation_plot(trainer: Trainer, profile: Profile, batch: Batch, fit: Tensor) -> None:
    loggers = [logger for logger in trainer.loggers if isinstance(logger, WandbLogger)]
    every = max(1, (trainer.max_epochs or 1) // MOST_PICTURES)
    if not loggers or not trainer.is_global_zero or trainer.sanity_checking or trainer.current_epoch % every:
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "validation.png"
        _draw(path, profile, batch, fit, f"Validation after step {trainer.global_step}")
        for logger in loggers:
            logger.log_image("plots/validation", [str(path)], step=trainer.global_step)


def _draw(path: Path, profile: Profile, batch: Batch, fit: Tensor, title: str) -> None:
    # Matplotlib is slow to import, and a run without wandb needs it only at its end.
    from matplotlib.figure import Figure

    row = int(batch["hidden"].sum((1, 2)).argmax())
    shown = slice(min(MOST_STEPS, int(batch["lengths"][row])))

    def in_own_units(values: Tensor) -> np.ndarray:
        return profile.normalization.undo(values[row, shown].float().cpu().numpy())

    times = batch["times"][row, shown].cpu().numpy()
    observed = in_own_units(batch["values"].where(batch["observed"], np.nan))
    hidden = in_own_units(batch["target"].where(batch["hidden"], np.nan))
    curve = in_own_units(fit)
    channels = profile.channels[:MOST_CHANNELS]
    figure = Figure((9, 0.8 + 1.6 * len(channels)))
    panels = figure.subplots(len(channels), sharex=True, squeeze=False)[:, 0]
    for index, axes in enumerate(panels):
        axes.plot(times, curve[:, index], color="C0", label="fit")
        axes.plot(times, observed[:, index], ".", color="0.3", label="observed")
        axes.plot(times, hidden[:, index], "x", color="C3", label="hidden")
        axes.set_ylabel(channels[index], parse_math=False)
    panels[0].set_title(title, loc="left")
    panels[0].legend(ncols=3, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.95))
    figure.savefig(path, dpi=80)
