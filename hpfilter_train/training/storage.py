"""How checkpoints and the metric history reach the run folder."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from hpfilter_train.atomic import atomic_write
from hpfilter_train.stored.checkpoint import read_state, write_checkpoint
from hpfilter_train.training.folder import BEST, LAST, NEXT_BEST
from hpfilter_train.training.module import STEP_METRICS


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer stages files on another file system, and is silent about an unwritable folder."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: object = None) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: str | Path, *_: object, **__: object) -> dict[str, Any]:
        return read_state(Path(path))


class _OneCheckpoint(ModelCheckpoint):
    """Keeps one file, in the run folder whatever the logger."""

    def __init__(self, name: str, monitor: str | None = None, mode: str = "min") -> None:
        super().__init__(None, name, monitor, mode=mode, save_on_train_epoch_end=True, enable_version_counter=False)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.dirpath = str(Path(trainer.default_root_dir, "checkpoints").resolve())
        super().setup(trainer, pl_module, stage)

    @property
    def path(self) -> Path:
        return Path(str(self.dirpath), f"{self.filename}.ckpt")

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # A run folder may have moved. Lightning would then forget the best score, or delete the file it left behind.
        here = str(self.path)
        state = state_dict | {"dirpath": self.dirpath}
        if state["best_k_models"]:
            state["best_k_models"] = {here: state["best_model_score"]}
        for key in ("best_model_path", "kth_best_model_path"):
            if state[key]:
                state[key] = here
        super().load_state_dict(state)


class BestCheckpoint(_OneCheckpoint):
    """Keeps the epoch with the best `monitor` as checkpoints/best.ckpt. `mode` is `min` or `max`.

    >>> from hpfilter_train.training import BestCheckpoint
    >>> BestCheckpoint(monitor="val/rmse").filename
    'best'
    """

    def __init__(self, monitor: str = "val/mae", mode: str = "min") -> None:
        super().__init__(BEST.stem, str(monitor), mode)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        if Path(trainer.default_root_dir, "metrics.json").exists():
            self.filename = NEXT_BEST.stem


class LastCheckpoint(_OneCheckpoint):
    """Keeps the latest epoch as checkpoints/last.ckpt, from which a run resumes.

    >>> from hpfilter_train.training import LastCheckpoint
    >>> LastCheckpoint().filename
    'last'
    """

    def __init__(self) -> None:
        super().__init__(LAST.stem)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_train_end(trainer, pl_module)
        # Lightning saves nothing in a fast_dev_run, but the test that ends a run needs a checkpoint.
        if trainer.fast_dev_run:  # type: ignore[attr-defined]
            trainer.save_checkpoint(self.path)


class History(Callback):
    """Writes a row for each epoch to history.csv. The rows live in the checkpoint, so a resumed run repeats none."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "history.csv"
        self.rows: list[dict[str, float]] = []

    def state_dict(self) -> dict[str, object]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        row: dict[str, float] = {"epoch": trainer.current_epoch, "step": trainer.global_step}
        for name, value in sorted(trainer.callback_metrics.items()):
            if name not in STEP_METRICS:
                row[name] = float(value)
        self.rows.append(row)
        if trainer.is_global_zero:
            self._write()

    def _write(self) -> None:
        columns = dict.fromkeys(name for row in self.rows for name in row)
        with atomic_write(self.path) as staged, staged.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(columns))
            writer.writeheader()
            writer.writerows(self.rows)


def logged_with(checkpoint: Mapping[str, Any]) -> dict[str, float]:
    """The metrics of the epoch that a run's checkpoint holds."""
    rows = checkpoint["callbacks"].get(History.__qualname__, {}).get("rows") or [{}]
    return {name: value for name, value in rows[-1].items() if name not in ("epoch", "step")}
