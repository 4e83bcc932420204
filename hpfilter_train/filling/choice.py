"""Which method the options ask for."""

import torch

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.default import default_method
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.source import Source
from hpfilter_train.methods.bounds import NotBelowZero
from hpfilter_train.methods.error_bars import with_error_bars
from hpfilter_train.methods.method import Method
from hpfilter_train.methods.whittaker import Whittaker
from hpfilter_train.models.trained import Draws, TrainedModel

# What a caller may bring in place of our own methods.
Model = TrainedModel | Method | None


def require_compatible(options: FillOptions, model: Model) -> None:
    """Refuse options that would have no effect, before any file is read."""
    if model is not None and options.smoother_options:
        given = " and ".join(map(spelled, options.smoother_options))
        raise InputError(f"A model chooses its own smoothing. Leave out {given}, or leave out {spelled('model')}.")
    if options.samples and not (isinstance(model, TrainedModel) and model.can_sample):
        raise InputError(
            f"{spelled('samples')} needs a variational model. Train one with experiment=variational, and pass it as "
            f"{spelled('model')}."
        )


def choose_method(options: FillOptions, model: Model, source: Source, device: torch.device) -> Method:
    if isinstance(model, TrainedModel):
        draws = Draws(options.samples, options.seed or 0, noisy=not options.smooth) if options.samples else None
        return model.method(std=options.std, level=options.interval, draws=draws)
    if model is not None:
        return _with_requested_errors(model, options)
    if not options.smoother_options:
        return _with_requested_errors(default_method(options, source), options)
    smoother = _with_requested_errors(Whittaker(options.alpha, options.order or 2, device), options)
    return NotBelowZero(smoother) if options.alpha is None else smoother


def _with_requested_errors(method: Method, options: FillOptions) -> Method:
    if options.std or options.interval is not None:
        return with_error_bars(method, options.interval)
    return method
