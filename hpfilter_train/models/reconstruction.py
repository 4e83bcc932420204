"""What a head returns."""

import re
from dataclasses import dataclass, field

from torch import Tensor


@dataclass
class Reconstruction:
    """A head's fit, with what it decided on the way. A head that has only the fit may return that tensor instead.

    Attributes:
        values: The fit `[B, T, C]` at every cell, normalised like the batch.
        parts: For losses and `--parts`: any of `weights`, `alpha` and `prior`, each broadcastable to the values. A head
            with several penalties adds `alpha1`, `alpha2` and so on by their order, and `alpha` is the last of them.
        loss: The head's own objective, which training then minimises in place of the run's loss.
        candidates: Fits that the run's loss scores one by one in place of `values`, as in deep supervision.

    >>> import torch
    >>> from hpfilter_train.models import Reconstruction
    >>> Reconstruction(torch.zeros(2, 30, 3), parts={"alpha": torch.ones(1, 1, 3)}).loss is None
    True
    """

    values: Tensor
    parts: dict[str, Tensor] = field(default_factory=dict)
    loss: Tensor | None = None
    candidates: tuple[Tensor, ...] = ()

    @property
    def decisions(self) -> dict[str, Tensor]:
        """The weights and each order's alpha, as far as the head has them."""
        alphas = [name for name in self.parts if re.fullmatch(r"alpha\d+", name)] or ["alpha"]
        return {name: self.parts[name] for name in ("weights", *alphas) if name in self.parts}
