"""Opens data as a Source. For a trained model that means its channels by name, and the options of its run."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path

from hpfilter_train.data.categories import categories_among, variables_of
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.choice import Model
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.files import Content, find_files, interpret, names_in, read_files
from hpfilter_train.io.options import (
    MOST_NAMES_SHOWN,
    PATH_KEYS,
    ReadOptions,
    folded,
    is_none,
    is_number,
    listed,
    match_names,
    per_channel,
    shorten,
)
from hpfilter_train.io.source import Source
from hpfilter_train.io.tables.pivot import parameters_in
from hpfilter_train.io.tables.sheet import Sheet
from hpfilter_train.models.trained import TrainedModel


def open_files(pattern: str | Path, options: ReadOptions, model: Model, notes: list[str]) -> Source:
    paths = find_files(pattern)
    if isinstance(model, TrainedModel) and role_in_run(model, pattern):
        # The run has read this very file, so what it left unused stays unused.
        options = _over(options, {"quality": "none"} | _options_of_run(model))
    return interpret_for(model, read_files(paths, with_covariates_of(model, options), notes), options, notes)


def paths_of_run(model: TrainedModel, key: str) -> list[str]:
    paths = model.config["data"].get(key) or []
    return [paths] if isinstance(paths, str) else paths


def role_in_run(model: TrainedModel, pattern: str | Path) -> str | None:
    """The config key that names this file, if the run has read it."""
    path = str(Path(pattern).expanduser().absolute())
    return next((key for key in PATH_KEYS if path in paths_of_run(model, key)), None)


def with_covariates_of(model: Model, options: ReadOptions) -> ReadOptions:
    """The covariates tell which of a cube's two time axes is the channels'."""
    if isinstance(model, TrainedModel) and model.covariates and options.covariates is None:
        return replace(options, covariates=variables_of(model.covariates))
    return options


def screening_of_run(options: FillOptions, model: Model, pattern: str | Path) -> FillOptions:
    """`options`, which screen a run's own files as the run did, unless they say otherwise."""
    if not isinstance(model, TrainedModel) or role_in_run(model, pattern) is None:
        return options
    data = model.config["data"]
    return replace(options, **{name: data.get(name) for name in ("reject", "margin") if getattr(options, name) is None})


def interpret_for(model: Model, content: Content, options: ReadOptions, notes: list[str]) -> Source:
    if not isinstance(model, TrainedModel):
        return interpret(content, options, notes)
    names = names_in(content)
    options = _with_inherited(options, model, content, notes)
    if options.pivot is not None and isinstance(content, Sheet):
        names += parameters_in(content, options.pivot)
    present = set(map(folded, names))
    if len(model.channels) == 1 and not model.covariates and folded(model.channels[0]) not in present:
        source = interpret(content, options, notes)
        if len(source.channels) == 1:
            if source.channels[0] != model.channels[0]:
                notes.append(f"{source.channels[0]!r} stands for the model's {model.channels[0]!r}")
            return source
    _require_model_names(model, names, options)
    covariates, categories = variables_of(model.covariates), categories_among(model.covariates)
    options = replace(options, channels=list(model.channels), covariates=covariates, categories=categories)
    source = interpret(content, options, notes)
    if len(source.channels) != len(model.channels):
        raise InputError(
            f"The model fills {shorten(model.channels)}, but here only {shorten(source.channels)} can be. Check the "
            "options."
        )
    return source


def _require_model_names(model: TrainedModel, names: Sequence[Hashable], options: ReadOptions) -> None:
    present = set(map(folded, names))
    covariates = variables_of(model.covariates)
    if absent := [name for name in (*model.channels, *covariates) if folded(name) not in present]:
        raise InputError(
            f"The model needs {shorten(absent)}, but the data have {shorten(names, MOST_NAMES_SHOWN)}. Rename them to "
            "match."
        )
    roles = {
        "channels": list(model.channels),
        "covariates": covariates,
        "categories": categories_among(model.covariates),
    }
    named, categories = options.covariates_among(names)
    named = [] if options.covariates is None else named
    found = (match_names(options.channels, names, spelled("channels")), named, categories)
    for (option, own), given in zip(roles.items(), found, strict=True):
        if given and set(map(folded, given)) != set(map(folded, own)):
            raise InputError(
                f"The model's {option} are {shorten(own) or 'none'}. Leave out {spelled(option)}; they are matched by "
                "name."
            )


def _with_inherited(options: ReadOptions, model: TrainedModel, content: Content, notes: list[str]) -> ReadOptions:
    """Other data take over what still applies: the stand-ins, and the roles of the columns that they have."""
    stored = _options_of_run(model)
    present = set(map(folded, names_in(content)))
    columns = {
        "time": listed(stored.get("time")),
        "quality": [layer for _, layer in per_channel(stored.get("quality")) if not is_none(layer)],
    }
    if isinstance(content, Sheet):
        columns["id"] = [name for name in listed(stored.get("id")) if not is_none(name)]
        columns["pivot"] = [str(name) for pair in per_channel(stored.get("pivot")) for name in pair]
    else:
        # The words that marked a table's gaps mean nothing in a cube.
        items = [item for item in listed(stored.pop("missing", None)) if _suits_a_cube(item.rpartition("=")[2])]
        if items:
            stored["missing"] = items
    keys = [role for role, names in columns.items() if role in stored and set(map(folded, names)) <= present]
    if "quality" in keys:
        keys += ["clear", "bad_bits"]
    keys += ["missing", "merge_within"]
    merged = _over(options, {key: stored[key] for key in keys if key in stored})
    if inherited := [key for key in merged.given() if key not in options.given()]:
        notes.append(f"{', '.join(inherited)} as in training")
    if is_none(merged.quality):
        return replace(merged, clear=None, bad_bits=None)
    return merged


def _suits_a_cube(item: str) -> bool:
    return is_number(item) or is_none(item) or item.lower().lstrip("+-") == "inf"


def _options_of_run(model: TrainedModel) -> dict[str, object]:
    data = model.config["data"]
    if "path" not in data:
        return {}
    return {entry.name: data[entry.name] for entry in fields(ReadOptions) if data.get(entry.name) is not None}


def _over(options: ReadOptions, stored: Mapping[str, object]) -> ReadOptions:
    """`options`, with the `stored` ones where it leaves them open."""
    if options.quality is not None and (options.clear is not None or options.bad_bits is not None):
        stored = {key: value for key, value in stored.items() if key not in ("clear", "bad_bits")}
    return ReadOptions(**{**stored, **options.given()})
