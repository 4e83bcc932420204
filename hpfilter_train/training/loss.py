"""The training loss."""

from torch import Tensor, nn

from hpfilter_train.checks import require_choice, require_fraction
from hpfilter_train.data.batch import Batch
from hpfilter_train.errors import InputError


class HiddenLoss(nn.Module):
    """A masked reconstruction loss: the mean L1, L2 or Huber error on the hidden cells.

    `visible` adds that much of the error on the cells that the model saw. It keeps the fit there, which
    `fill --smooth` returns, close to the data.

    >>> import torch
    >>> from hpfilter_train.training import HiddenLoss
    >>> batch = {"target": torch.tensor([3.0, 100.0]), "hidden": torch.tensor([True, False])}
    >>> HiddenLoss("l2")(torch.ones(2), batch)
    tensor(4.)
    """

    # The loss guard stops a run below this. A subclass that can be negative sets it to None.
    lowest: float | None = 0.0

    def __init__(self, kind: str = "l1", delta: float = 1.0, visible: float = 0.0) -> None:
        super().__init__()
        errors = {
            "l1": nn.L1Loss(reduction="none"),
            "l2": nn.MSELoss(reduction="none"),
            "huber": nn.HuberLoss("none", delta),
        }
        require_choice("loss.kind", kind, errors)
        require_fraction("loss.visible", visible, zero=True)
        if not delta > 0:
            raise InputError(f"loss.delta is {delta!r}. Set it above 0.")
        self.error = errors[kind]
        self.visible = visible

    def forward(self, values: Tensor, batch: Batch) -> Tensor:
        loss = self._mean(values, batch["target"], batch["hidden"])
        if self.visible:
            loss = loss + self.visible * self._mean(values, batch["values"], batch["observed"])
        return loss

    def _mean(self, values: Tensor, target: Tensor, cells: Tensor) -> Tensor:
        # A NaN outside the mask would survive multiplication by zero, so select instead.
        errors = self.error(values.where(cells, 0), target.where(cells, 0))
        return errors.sum() / cells.sum().clamp_min(1)
