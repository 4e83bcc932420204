"""Which method the options ask for."""

import warnings
from dataclasses import replace

import torch

from hpfilter_train.data.estimate import Context
from hpfilter_train.data.quantities import Kind
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.default import default_method, one_sided_method
from hpfilter_train.filling.kinds import given_for, parse_kinds
from hpfilter_train.filling.options import Duration, FillOptions
from hpfilter_train.filling.sampling import for_sampling, needs_sampling
from hpfilter_train.filling.screening import named_rules, screened_source
from hpfilter_train.filling.trained import trained_method, with_absent_channels, with_requested_errors
from hpfilter_train.io.ranges import parse_ranges
from hpfilter_train.io.repeats import combined_by_kind
from hpfilter_train.io.source import Source
from hpfilter_train.io.timeline import Timeline
from hpfilter_train.methods.bounds import NotBelowZero
from hpfilter_train.methods.huge_values import WithoutHugeValues
from hpfilter_train.methods.independent import Independent
from hpfilter_train.methods.kinds.request import ANY_KIND, Given, Request
from hpfilter_train.methods.kinds.wrapper import WithKinds, WithOwnKinds
from hpfilter_train.methods.method import Method
from hpfilter_train.methods.nights import RestingAtNight
from hpfilter_train.methods.one_sided.kinds import WithKindsSoFar
from hpfilter_train.methods.whittaker import OneSidedWhittaker, ReweightedWhittaker, Whittaker
from hpfilter_train.solver import alpha_for_period
from hpfilter_train.stored.model import StoredModel

# What a caller may bring in place of our own methods.
Model = StoredModel | Method | None
DEFAULT_ORDER = 2


def require_compatible(options: FillOptions, model: Model) -> None:
    """Refuse options that cannot be read or would have no effect, before any file is read."""
    kinds = {given.kind for _, given in parse_kinds(options.kind)}
    parse_ranges(options.bounds, "bounds")
    named_rules(options.reject)
    if options.one_sided and options.smoother_options and Kind.AMOUNT in kinds:
        raise InputError(
            "The one-sided smoother cannot keep an amount's sum and its dry steps. Leave out "
            f"{' and '.join(map(spelled, options.smoother_options))}, or that {spelled('kind')}."
        )
    if model is not None and options.one_sided:
        raise InputError(
            f"A model reads the rows on both sides of a gap, so later rows would change its fill. Leave out "
            f"{spelled('model')} or {spelled('one_sided')}."
        )
    if model is not None and options.smoother_options:
        given = " and ".join(map(spelled, options.smoother_options))
        raise InputError(f"A model chooses its own smoothing. Leave out {given}, or leave out {spelled('model')}.")
    for name in ("network_only", "parts"):
        if getattr(options, name) and not isinstance(model, StoredModel):
            raise InputError(f"{spelled(name)} needs a trained model. Give one as {spelled('model')}.")
    if options.parts and isinstance(model, StoredModel) and not model.part_names:
        raise InputError(
            f"This model's {type(model.network.head).__name__} sets no weights, alpha or prior. Leave out "
            f"{spelled('parts')}, or train with head=prior or head=coupled."
        )
    if options.smooth and needs_sampling(options, model):
        raise InputError(
            f"Only a variational model can draw curves without noise. Leave out {spelled('smooth')} or "
            f"{spelled('samples')}, or train one with experiment=variational and pass it as {spelled('model')}."
        )


def as_requested(source: Source, options: FillOptions, model: Model) -> Source:
    """The source with its repeats combined by kind, and without the readings that the options reject."""
    remembered = model.quantities if isinstance(model, StoredModel) else None
    source = _combined_as_given(source, options, model)
    return screened_source(source, options.kind, options.reject, options.margin, remembered)


def _combined_as_given(source: Source, options: FillOptions, model: Model) -> Source:
    """The reader combines repeated time stamps by the kinds that it guesses. The user's and a model's overrule it."""
    given = given_for(source.channels, options.kind, None)
    if options.one_sided:
        # A guess would rest on later rows. The latest reading is a true one, whatever its kind.
        latest = tuple(replace(one, kind=one.kind or Kind.CODE) for one in given)
        return combined_by_kind(source, Request(latest).settle)
    if isinstance(model, StoredModel):
        return combined_by_kind(source, Request(given, remembered=model.quantities).settle)
    return source if options.kind is None else combined_by_kind(source, Request(given, ANY_KIND).settle)


def choose_method(options: FillOptions, model: Model, source: Source, device: torch.device) -> Method:
    """The method with its intervals, inside the kinds and bounds of the source's channels."""
    given = given_for(source.channels, options.kind, options.bounds)
    _warn_if_unused(device, options)
    if needs_sampling(options, model):
        options = for_sampling(options, model)
    if options.smoother_options:
        smoother = _plain_smoother(options, source.timeline, device)
        request = Request(given, ANY_KIND, as_curves=_as_curves(options))
        return WithKindsSoFar(smoother, request, is_filter=True) if options.one_sided else WithKinds(smoother, request)
    if options.forecasts:
        return WithKindsSoFar(
            with_requested_errors(one_sided_method(options, source), options), Request(given, ANY_KIND)
        )
    own = None if isinstance(model, StoredModel) else model
    method = default_method(options, source) if own is None else own
    if options.independent and method.context != Context.SERIES:
        method = Independent(method)
    method = with_requested_errors(method, options)
    if own is not None:
        return _with_guessed_kinds(method, options, given)
    method = _with_guessed_kinds(with_absent_channels(RestingAtNight(method), options), options, given)
    if isinstance(model, StoredModel):
        method = trained_method(model, method, options, source, given)
    return WithoutHugeValues(method)


def _as_curves(options: FillOptions) -> frozenset[Kind]:
    """Whoever asks for the smooth curve wants it of a total or an amount too. A filter cannot place showers."""
    if options.smooth:
        return frozenset({Kind.TOTAL, Kind.AMOUNT})
    return frozenset({Kind.AMOUNT} if options.one_sided else ())


def _warn_if_unused(device: torch.device, options: FillOptions) -> None:
    if device.type == "cpu" or (device.type == "cuda" and options.smoother_options):
        return
    warnings.warn(
        f"This fill cannot use {spelled('device', str(device))}, and runs on the CPU. Only a trained model can, or on "
        f"an NVIDIA GPU the plain smoother ({spelled('order', 2)}).",
        RuntimeWarning,
        stacklevel=1,
    )


def _with_guessed_kinds(method: Method, options: FillOptions, given: tuple[Given, ...]) -> Method:
    if options.independent:
        return WithOwnKinds(method, Request(given, ANY_KIND, calibrates=False), unfitted=method)
    return WithKinds(method, Request(given, ANY_KIND))


def _plain_smoother(options: FillOptions, timeline: Timeline, device: torch.device) -> Method:
    order = options.order or DEFAULT_ORDER
    alpha = options.alpha if options.period is None else _alpha_for(options.period, timeline, order)
    if options.one_sided:
        return OneSidedWhittaker(alpha, order, device)
    smoother: Method = Whittaker(alpha, order, device)
    if options.robust or options.envelope:
        smoother = ReweightedWhittaker(alpha, order, options.envelope, device)
    smoother = with_requested_errors(smoother, options)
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
