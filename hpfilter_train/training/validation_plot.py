"""Pictures and histograms of the first validation batch, for wandb to show as training goes."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from hpfilter_train.data.batch import Batch, real_steps
from hpfilter_train.data.profile import Profile
from hpfilter_train.filling.plots import use_log_scale
from hpfilter_train.training.module import ReconstructionModule

# A picture takes as long as dozens of training steps.
MOST_PICTURES = 10
MOST_CHANNELS = 3
MOST_STEPS = 200


class ValidationPlots(Callback):
    """Logs the head's alpha and weights. With `observations`, also a series and its fit.

    The prior is left out, since it follows the observations.
    """

    def __init__(self, *, observations: bool) -> None:
        self.observations = observations

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: object,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        every = max(1, (trainer.max_epochs or 1) // MOST_PICTURES)
        if batch_idx or not trainer.is_global_zero or trainer.sanity_checking or trainer.current_epoch % every:
            return
        assert isinstance(pl_module, ReconstructionModule)
        result = pl_module.network(batch)
        window = _Window(batch, pl_module.profile)
        if parts := result.decisions:
            _log_histograms(trainer, parts, batch, pl_module.profile)
            _log(trainer, "head", window.draw_parts(parts))
        if self.observations:
            _log(trainer, "validation", window.draw_fit(result.values))


def _log_histograms(trainer: Trainer, parts: Mapping[str, Tensor], batch: Batch, profile: Profile) -> None:
    import wandb

    assert isinstance(trainer.logger, WandbLogger)
    real = real_steps(batch["lengths"], batch["values"])
    histograms = {}
    for name, part in parts.items():
        logarithms = part.expand_as(batch["values"]).log10()
        # Only an observation has a weight.
        cells = (batch["observed"] if name == "weights" else real) & logarithms.isfinite()
        of_cells = logarithms.where(cells, np.nan).float().cpu().numpy().astype(float)
        for channel, own in zip(profile.channels, np.moveaxis(of_cells, 2, 0), strict=True):
            if not np.isnan(own).all():
                histograms[f"log10_{name}/{channel}"] = wandb.Histogram(own[~np.isnan(own)].tolist())
    trainer.logger.log_metrics(histograms, step=trainer.global_step)  # type: ignore[arg-type]


def _log(trainer: Trainer, name: str, figure: Figure) -> None:
    assert isinstance(trainer.logger, WandbLogger)
    top = figure.axes[0]
    top.set_title(f"Validation after step {trainer.global_step}", loc="left")
    for text in top.legend(ncols=3, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.95)).get_texts():
        text.set_parse_math(False)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"{name}.png"
        figure.savefig(path, dpi=80)
        trainer.logger.log_image(f"plots/{name}", [str(path)], step=trainer.global_step)


class _Window:
    """The start of the batch's series with the most hidden cells."""

    def __init__(self, batch: Batch, profile: Profile) -> None:
        self.batch = batch
        self.profile = profile
        self.row = int(batch["hidden"].sum((1, 2)).argmax())
        self.steps = slice(min(MOST_STEPS, int(batch["lengths"][self.row])))
        self.times = self._cut(batch["times"])
        self.channels = profile.channels[:MOST_CHANNELS]

    def _cut(self, values: Tensor) -> np.ndarray:
        return values[self.row, self.steps].float().cpu().numpy()

    def draw_parts(self, parts: Mapping[str, Tensor]) -> Figure:
        figure, panels = _panels(len(parts))
        for axes, (name, part) in zip(panels, parts.items(), strict=True):
            curves = self._cut(part.expand_as(self.batch["values"]))
            for index, channel in enumerate(self.channels):
                axes.plot(self.times, curves[:, index], lw=1, label=channel.lstrip("_"))
            axes.set_ylabel(name)
            use_log_scale(axes)
        return figure

    def draw_fit(self, fit: Tensor) -> Figure:
        batch, undo = self.batch, self.profile.normalization.undo
        observed = undo(self._cut(batch["values"].where(batch["observed"], np.nan)))
        hidden = undo(self._cut(batch["target"].where(batch["hidden"], np.nan)))
        curve = undo(self._cut(fit))
        figure, panels = _panels(len(self.channels))
        for index, axes in enumerate(panels):
            axes.plot(self.times, curve[:, index], color="C0", label="fit")
            axes.plot(self.times, observed[:, index], ".", color="0.3", label="observed")
            axes.plot(self.times, hidden[:, index], "x", color="C3", label="hidden")
            axes.set_ylabel(self.channels[index], parse_math=False)
        return figure


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((9, 0.8 + 1.6 * count))
    return figure, list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
