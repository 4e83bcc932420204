"""Which method the options ask for."""

from dataclasses import replace

import torch

from hpfilter_train.data.estimate import Context
from hpfilter_train.data.quantities import Kind, Quantity
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.default import blend_of_source, default_method
from hpfilter_train.filling.kinds import given_for, parse_bounds, parse_kinds
from hpfilter_train.filling.options import Duration, FillOptions
from hpfilter_train.io.options import shorten
from hpfilter_train.io.source import Source
from hpfilter_train.io.timeline import Timeline
from hpfilter_train.methods.blend.method import Blend
from hpfilter_train.methods.bounds import NotBelowZero
from hpfilter_train.methods.error_bars import with_error_bars
from hpfilter_train.methods.independent import Independent
from hpfilter_train.methods.kinds.request import Given, Request
from hpfilter_train.methods.kinds.wrapper import BesideModel, WithKinds, WithOwnKinds
from hpfilter_train.methods.method import Method
from hpfilter_train.methods.whittaker import OneSidedWhittaker, ReweightedWhittaker, Whittaker
from hpfilter_train.models.on_the_blend import EachAlone
from hpfilter_train.models.trained import Draws, TrainedModel
from hpfilter_train.solver import alpha_for_period

# What a caller may bring in place of our own methods.
Model = TrainedModel | Method | None
DEFAULT_ORDER = 2


def require_compatible(options: FillOptions, model: Model) -> None:
    """Refuse options that cannot be read or would have no effect, before any file is read."""
    kinds = {given.kind for _, given in parse_kinds(options.kind)}
    parse_bounds(options.bounds)
    if options.one_sided and not kinds <= {Kind.PLAIN, Kind.ANGLE}:
        raise InputError(
            f"A code, total or amount is filled from both ends of its gap, which {spelled('one_sided')} forbids. Leave "
            f"that out, or leave them out of {spelled('kind')}."
        )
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
        return WithKinds(_plain_smoother(options, source.timeline, device), Request(given, informed=False))
    method = default_method(options, source) if model is None else model
    if options.independent and method.context != Context.SERIES:
        method = Independent(method)
    method = _with_requested_errors(method, options)
    if options.independent:
        return WithOwnKinds(method, Request(given, guess=True), unfitted=method)
    return WithKinds(method, Request(given, guess=True))


def _trained(model: TrainedModel, options: FillOptions, source: Source, given: tuple[Given, ...]) -> Method:
    draws = Draws(options.samples, options.seed or 0, noisy=not options.smooth) if options.samples else None
    # A series that must be filled from itself alone is no pixel of an image.
    blend = Blend(smooth=options.smooth) if options.independent else blend_of_source(source, options.smooth)
    method = model.method(blend, std=options.std, level=options.interval, draws=draws)
    if options.independent and model.corrects_the_blend:
        method = EachAlone(method)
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


def _plain_smoother(options: FillOptions, timeline: Timeline, device: torch.device) -> Method:
    order = options.order or DEFAULT_ORDER
    alpha = options.alpha if options.period is None else _alpha_for(options.period, timeline, order)
    if options.one_sided:
        return OneSidedWhittaker(alpha, order, device)
    smoother: Method = Whittaker(alpha, order, device)
    if options.robust or options.envelope:
        smoother = ReweightedWhittaker(alpha, order, options.envelope, device)
    smoother = _with_requested_errors(smoother, options)
    return NotBelowZero(smoother) if alpha is None else smoother


def _alpha_for(period: Duration, timeline: Timeline, order: int) -> float:
    step = timeline.step
    steps = timeline.parse_length(period, spelled("period")) / step
    if steps < 2:
        raise InputError(
            f"{spelled('period', str(period))} is shorter than two of the data's steps of {step}, so the data cannot "
            "show such a cycle. Give a longer one."
        )
    try:
        return alpha_for_period(steps, order=order)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{spelled('period', str(period))} is too long to compute with. Give a shorter one."
        ) from error


def _with_requested_errors(method: Method, options: FillOptions) -> Method:
    if options.std or options.interval is not None:
        return with_error_bars(method, options.interval)
    return method
