"""Training with Lightning. Configs name what is listed here, and the guards work on any LightningModule."""

from typing import TYPE_CHECKING

from hpfilter_train.lazy import lazy_names

if TYPE_CHECKING:
    from hpfilter_train.training.datamodule import ReconstructionData
    from hpfilter_train.training.diagnosis import GuardError
    from hpfilter_train.training.loss import HiddenLoss
    from hpfilter_train.training.loss_guard import LossGuard
    from hpfilter_train.training.module import ReconstructionModule
    from hpfilter_train.training.normalization_guard import NormalizationGuard

__all__ = ["GuardError", "HiddenLoss", "LossGuard", "NormalizationGuard", "ReconstructionData", "ReconstructionModule"]

# Lightning takes seconds to import, which reading a run's records does not need.
__getattr__ = lazy_names(
    __name__,
    {
        "GuardError": "hpfilter_train.training.diagnosis",
        "HiddenLoss": "hpfilter_train.training.loss",
        "LossGuard": "hpfilter_train.training.loss_guard",
        "NormalizationGuard": "hpfilter_train.training.normalization_guard",
        "ReconstructionData": "hpfilter_train.training.datamodule",
        "ReconstructionModule": "hpfilter_train.training.module",
    },
)
