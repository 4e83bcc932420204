"""Training with Lightning. Configs name what is listed here, and the guards work on any LightningModule."""

from hpfilter_train.training.diagnosis import GuardError
from hpfilter_train.training.loss import HiddenLoss
from hpfilter_train.training.loss_guard import LossGuard
from hpfilter_train.training.normalization_guard import NormalizationGuard

__all__ = ["GuardError", "HiddenLoss", "LossGuard", "NormalizationGuard"]
