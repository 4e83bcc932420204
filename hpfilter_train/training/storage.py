"""How checkpoints and the metric history reach the run folder."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from hpfilter_train.atomic import atomic_write
from hpfilter_train.models.checkpoint import read_plain, write_checkpoint
from hpfilter_train.training.module import STEP_METRICS


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer stages files on another file system, and is silent about an unwritable folder."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: object = None) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: str | Path, *_: object, **__: object) -> dict[str, Any]:
        return read_plain(Path(path))


class _Checkpoint(ModelCheckpoint):
    """Keeps one file: the epoch with the lowest `monitor`, or else the latest."""

    def __init__(self, path: Path, monitor: str | None) -> None:
        super().__init__(path.parent, path.stem, monitor, save_on_train_epoch_end=True, enable_version_counter=False)
        self._path = path

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # A run folder may have moved. Lightning would then forget the best score, or delete the file it left behind.
        here = str(Path(str(self.dirpath)) / self._path.name)
        state = state_dict | {"dirpath": self.dirpath}
        if state["best_k_models"]:
            state["best_k_models"] = {here: state["best_model_score"]}
        for key in ("best_model_path", "kth_best_model_path"):
            if state[key]:
                state[key] = here
        super().load_state_dict(state)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_train_end(trainer, pl_module)
        # Lightning saves nothing in a fast_dev_run, but the test that ends a run needs a checkpoint.
        if trainer.fast_dev_run and self.monitor is None:  # type: ignore[attr-defined]
            trainer.save_checkpoint(self._path)


def checkpoint_callbacks(folder: Path) -> list[Callback]:
    # `best` comes first, so that `last` holds its up-to-date score.
    return [
        _Checkpoint(folder / "checkpoints" / "best.ckpt", "val/mae"),
        _Checkpoint(folder / "checkpoints" / "last.ckpt", None),
    ]


class History(Callback):
    """Writes a row for each epoch to history.csv. The rows live in the checkpoint, so a resumed run repeats none."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "history.csv"
        self.rows: list[dict[str, float]] = []

    def state_dict(self) -> dict[str, Any]:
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
