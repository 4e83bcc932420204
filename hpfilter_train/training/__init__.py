"""Training with Lightning. Configs name what is listed here, and the guards work on any LightningModule."""

from typing import TYPE_CHECKING

from hpfilter_train.lazy import lazy_names

if TYPE_CHECKING:
    from hpfilter_train.training.datamodule import ReconstructionData
    from hpfilter_train.training.diagnosis import GuardError
    from hpfilter_train.training.loss import HiddenLoss
    from hpfilter_train.training.loss_guard import LossGuard
    from hpfilter_train.training.module import ReconstructionModule
    from hpfilter_train.training.muon import Muon
    from hpfilter_train.training.normalization_guard import NormalizationGuard
    from hpfilter_train.training.storage import BestCheckpoint, LastCheckpoint

__all__ = [
    "BestCheckpoint",
    "GuardError",
    "HiddenLoss",
    "LastCheckpoint",
    "LossGuard",
    "Muon",
    "NormalizationGuard",
    "ReconstructionData",
    "ReconstructionModule",
]

# Lightning takes seconds to import, which reading a run's records does not need.
__getattr__ = lazy_names(
    __name__,
    {
        "BestCheckpoint": "hpfilter_train.training.storage",
        "GuardError": "hpfilter_train.training.diagnosis",
        "HiddenLoss": "hpfilter_train.training.loss",
        "LastCheckpoint": "hpfilter_train.training.storage",
        "LossGuard": "hpfilter_train.training.loss_guard",
        "Muon": "hpfilter_train.training.muon",
        "NormalizationGuard": "hpfilter_train.training.normalization_guard",
        "ReconstructionData": "hpfilter_train.training.datamodule",
        "ReconstructionModule": "hpfilter_train.training.module",
    },
)
