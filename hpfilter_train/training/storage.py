"""How checkpoints and the metric history reach the run folder."""

import csv
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from hpfilter_train.atomic import atomic_write
from hpfilter_train.models.checkpoint import read_plain, write_checkpoint


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer stages files on another file system, and is silent about an unwritable folder."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_plain(Path(path))


class _Checkpoint(ModelCheckpoint):
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # A run folder may have moved. Lightning would then forget the best score, or delete the file it left behind.
        here = str(Path(str(self.dirpath)) / f"{self.filename}.ckpt")
        moved = {key: here for key in ("best_model_path", "kth_best_model_path") if state_dict[key]}
        scores = dict(zip([here], state_dict["best_k_models"].values(), strict=False))
        super().load_state_dict(state_dict | moved | {"dirpath": self.dirpath, "best_k_models": scores})


def checkpoint_callbacks(folder: Path) -> list[Callback]:
    # `best` comes first, so that `last` holds its up-to-date score.
    return [
        _Checkpoint(folder / "checkpoints", name, monitor, save_on_train_epoch_end=True, enable_version_counter=False)
        for name, monitor in (("best", "val/mae"), ("last", None))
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
        metrics = {name: float(value) for name, value in sorted(trainer.callback_metrics.items())}
        self.rows.append({"epoch": trainer.current_epoch, "step": trainer.global_step, **metrics})
        if trainer.is_global_zero:
            with atomic_write(self.path) as staged, staged.open("w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, list({name: None for row in self.rows for name in row}))
                writer.writeheader()
                writer.writerows(self.rows)
