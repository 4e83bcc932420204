"""One step of masked reconstruction:

hidden = masking(observed)                        in the loader, drawn afresh for each batch
z      = head(encoder(features(y without hidden)))
loss   = mean of ℓ(z − y) over the hidden cells
"""

import inspect
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from hpfilter_train.data.batch import Batch
from hpfilter_train.data.masking import Masking
from hpfilter_train.models.reconstructor import Reconstructor

# It takes a fit and the batch, and the head's parts if it has an argument of that name.
Loss = Callable[..., Tensor]


def mask_batch(batch: Batch, masking: Masking, rng: np.random.Generator) -> Batch:
    """The batch with some observations moved from its `values` to its `target`."""
    observed = batch["observed"]
    hidden = torch.from_numpy(masking(observed.numpy(), rng) & observed.numpy())
    visible = observed & ~hidden
    values = batch["values"]
    return batch | {"values": values.where(visible, 0), "observed": visible, "target": values, "hidden": hidden}


def reconstruction_loss(masked: Batch, network: Reconstructor, loss: Loss) -> Tensor:
    reconstruction = network(masked)
    if reconstruction.loss is not None:
        return reconstruction.loss
    if "parts" in inspect.signature(loss.forward if isinstance(loss, nn.Module) else loss).parameters:
        loss = partial(loss, parts=reconstruction.parts)
    fits = reconstruction.candidates or [reconstruction.values]
    return torch.stack([loss(fit, masked) for fit in fits]).mean()
