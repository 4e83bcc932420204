"""The fill with a trained model."""

from dataclasses import replace

from hpfilter_train.data.estimate import Context
from hpfilter_train.data.quantities import Kind, Quantity
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.default import default_method, requested_blend
from hpfilter_train.filling.model_check import CheckedInEachSeries, CheckedModel, ModelCheck
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.filling.parts import WithParts
from hpfilter_train.io.options import shorten
from hpfilter_train.io.source import Source
from hpfilter_train.methods.blend.absent import WithAbsentChannels
from hpfilter_train.methods.independent import Independent
from hpfilter_train.methods.intervals import with_intervals
from hpfilter_train.methods.kinds.request import Given, Request
from hpfilter_train.methods.kinds.wrapper import BesideModel, WithKinds, WithOwnKinds
from hpfilter_train.methods.method import Method
from hpfilter_train.methods.nights import RestingAtNight
from hpfilter_train.methods.stack import Stack
from hpfilter_train.models.trained import Draws
from hpfilter_train.stored.model import StoredModel


def trained_method(
    model: StoredModel, untrained: Method, options: FillOptions, source: Source, given: tuple[Given, ...]
) -> Method:
    """`untrained` fills in the model's place where the data are unlike its training data."""
    others = tuple(index for index, known in enumerate(model.quantities) if _is_untrained(given[index].kind, known))
    method = _unchecked(model, options, source, given, others)
    kinds = Request(tuple(replace(one, kind=None) for one in given), remembered=model.profile.quantities)
    if options.parts:
        method = WithParts(method, model, kinds, options.independent, others)
    needed_by = next((spelled(name) for name in ("network_only", "samples", "parts") if getattr(options, name)), None)
    check = ModelCheck(
        model,
        combiner=None if options.network_only else model.combiner,
        blend=replace(requested_blend(options, source), smooth=False),
        kinds=kinds,
        needed_by=needed_by,
    )
    checked = CheckedInEachSeries if options.independent and not needed_by else CheckedModel
    return checked(method, untrained, check)


def _unchecked(
    model: StoredModel, options: FillOptions, source: Source, given: tuple[Given, ...], others: tuple[int, ...]
) -> Method:
    """`others` are the channels that are given a kind for which the network was not trained."""
    draws = Draws(options.samples, options.seed or 0, noisy=not options.smooth) if options.samples else None
    is_stacked = model.combiner is not None and not options.network_only
    scales_draws = is_stacked and draws is not None and draws.noisy and model.calibration.intervals is not None
    method = model.method(std=options.std or scales_draws, level=options.interval, draws=draws)
    if model.combiner is not None and not options.network_only:
        blend = requested_blend(options, source)
        if options.std or options.interval is not None or scales_draws:
            blend = blend.with_intervals(options.interval)
        method = Stack(blend, method, model.combiner, scales_draws)
    if options.independent and method.context != Context.SERIES:
        method = Independent(method)
    if not options.network_only:
        method = with_absent_channels(RestingAtNight(method), options)
    remembered = model.quantities

    def with_kinds(method: Method, given: tuple[Given, ...], is_stacked: bool) -> Method:
        request = Request(given, remembered=remembered, calibrates=is_stacked and not options.independent)
        if is_stacked and options.independent:
            return WithOwnKinds(method, request, unfitted=method)
        return WithKinds(method, request)

    if not others:
        return with_kinds(method, given, is_stacked)
    if options.network_only:
        raise InputError(
            f"The network was trained for another kind of {source.channels[others[0]]}. Leave that out of "
            f"{spelled('kind')}, or leave out {spelled('network_only')}."
        )

    as_trained = tuple(replace(one, kind=None) if index in others else one for index, one in enumerate(given))
    untrained = with_absent_channels(with_requested_errors(default_method(options, source), options), options)
    names = shorten([source.channels[index] for index in others])
    return BesideModel(
        with_kinds(untrained, given, is_stacked=True),
        with_kinds(method, as_trained, is_stacked),
        others,
        note=f"The model was trained for another kind of {names}, so the fill without a model takes its place there.",
    )


def _is_untrained(kind: Kind | None, trained: Quantity) -> bool:
    """Whether the network would get other numbers than those that it has learned."""
    if kind is None or kind is trained.kind:
        return False
    return trained.is_encoded or replace(trained, kind=kind).is_encoded


def with_requested_errors(method: Method, options: FillOptions) -> Method:
    if options.std or options.interval is not None:
        return with_intervals(method, options.interval)
    return method


def with_absent_channels(method: Method, options: FillOptions) -> Method:
    return WithAbsentChannels(method, options.interval) if options.fill_absent else method
