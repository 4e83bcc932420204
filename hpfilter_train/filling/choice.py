"""Which method the options ask for."""

from dataclasses import replace

import torch

from hpfilter_train.data.quantities import Kind, Quantity
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.default import default_method
from hpfilter_train.filling.kinds import given_for, parse_bounds, parse_kinds
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.options import shorten
from hpfilter_train.io.source import Source
from hpfilter_train.methods.bounds import NotBelowZero
from hpfilter_train.methods.error_bars import with_error_bars
from hpfilter_train.methods.kinds.request import Given, Request
from hpfilter_train.methods.kinds.wrapper import BesideModel, WithKinds, WithOwnKinds
from hpfilter_train.methods.method import Method
from hpfilter_train.methods.whittaker import Whittaker
from hpfilter_train.models.trained import Draws, TrainedModel

# What a caller may bring in place of our own methods.
Model = TrainedModel | Method | None


def require_compatible(options: FillOptions, model: Model) -> None:
    """Refuse options that cannot be read or would have no effect, before any file is read."""
    parse_kinds(options.kind)
    parse_bounds(options.bounds)
    if model is not None and options.smoother_options:
        given = " and ".join(map(spelled, options.smoother_options))
        raise InputError(f"A model chooses its own smoothing. Leave out {given}, or leave out {spelled('model')}.")
    if options.samples and not (isinstance(model, TrainedModel) and model.can_sample):
        raise InputError(
            f"{spelled('samples')} needs a variational model. Train one with experiment=variational, and pass it as "
            f"{spelled('model')}."
        )


def choose_method(options: FillOptions, model: Model, source: Source, device: torch.device) -> Method:
    """The method with its error bars, inside the kinds and bounds of the source's channels."""
    given = given_for(source.channels, options.kind, options.bounds)
    if isinstance(model, TrainedModel):
        return _trained(model, options, source, given)
    if options.smoother_options:
        return WithKinds(_plain_smoother(options, device), Request(given, informed=False))
    method = _with_requested_errors(default_method(options, source) if model is None else model, options)
    if options.independent:
        return WithOwnKinds(method, Request(given, guess=True), unfitted=method)
    return WithKinds(method, Request(given, guess=True))


def _trained(model: TrainedModel, options: FillOptions, source: Source, given: tuple[Given, ...]) -> Method:
    draws = Draws(options.samples, options.seed or 0, noisy=not options.smooth) if options.samples else None
    method = model.method(std=options.std, level=options.interval, draws=draws)
    remembered = model.profile.quantities
    others = tuple(index for index, quantity in enumerate(remembered) if _is_untrained(given[index].kind, quantity))
    if not others:
        return WithKinds(method, Request(given, remembered=remembered))

    as_trained = tuple(replace(one, kind=None) if index in others else one for index, one in enumerate(given))
    untrained = _with_requested_errors(default_method(options, source), options)
    names = shorten([source.channels[index] for index in others])
    return BesideModel(
        WithKinds(untrained, Request(given, remembered=remembered)),
        WithKinds(method, Request(as_trained, remembered=remembered)),
        others,
        note=f"The model was trained for another kind of {names}, so the fill without a model takes its place there.",
    )


def _is_untrained(kind: Kind | None, trained: Quantity) -> bool:
    """Whether the network would get other numbers than those that it has learned."""
    if kind is None or kind is trained.kind:
        return False
    return trained.is_encoded or replace(trained, kind=kind).is_encoded


def _plain_smoother(options: FillOptions, device: torch.device) -> Method:
    smoother = _with_requested_errors(Whittaker(options.alpha, options.order or 2, device), options)
    return NotBelowZero(smoother) if options.alpha is None else smoother


def _with_requested_errors(method: Method, options: FillOptions) -> Method:
    if options.std or options.interval is not None:
        return with_error_bars(method, options.interval)
    return method
