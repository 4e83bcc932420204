"""Reads data the way a model needs them."""

from pathlib import Path
from typing import Any

from hpfilter_train.errors import InputError
from hpfilter_train.io import formats
from hpfilter_train.io.options import ReadOptions, folded, is_none, listed, match_names, shorten
from hpfilter_train.io.tables.sheet import Sheet


def open_source(pattern: str | Path, options: ReadOptions, model: Any, notes: list[str]) -> Any:
    """A Table or a Cube. The file that a model was trained on is read with the options of that run."""
    paths = formats.find_files(pattern)
    if model is not None and str(Path(pattern).expanduser().absolute()) == model.config["data"].get("path"):
        options = _over(options, _stored(model))
    return interpret(formats.read_files(paths, options, notes), options, model, notes)


def interpret(content: Any, options: ReadOptions, model: Any, notes: list[str]) -> Any:
    if model is None:
        return formats.interpret(content, options, notes)
    names = list(content.frame.columns if isinstance(content, Sheet) else content.pieces[0].variables)
    known = set(map(folded, names))
    if absent := [name for name in (*model.channels, *model.covariates) if folded(name) not in known]:
        raise InputError(
            f"The model needs {shorten(absent)}, but the data have {shorten(names, 40)}. Rename them to match."
        )
    for option, own in (("channels", model.channels), ("covariates", model.covariates)):
        given = match_names(getattr(options, option), names, f"--{option}")
        if given and set(map(folded, given)) != set(map(folded, own)):
            raise InputError(
                f"The model's {option} are {shorten(own) or 'none'}. Leave out --{option}; they are matched by name."
            )
    # Another file takes over what still applies: the stand-ins, and the roles of the columns that it has.
    stored = _stored(model)
    roles = [
        key for key in ("time", "id", "quality") if key in stored and set(map(folded, listed(stored[key]))) <= known
    ]
    keys = [*roles, "missing", "merge_within", *(("clear", "bad_bits") if "quality" in roles else ())]
    taken = {
        key: value
        for key, value in stored.items()
        if key in keys and not (key == "id" and not isinstance(content, Sheet))
    }
    merged = _over(options, taken)
    if inherited := [key for key in merged.given() if key not in options.given()]:
        notes.append(f"{', '.join(inherited)} as in training")
    if is_none(merged.quality):
        merged = ReadOptions(**merged.given() | dict.fromkeys(("quality", "clear", "bad_bits")))
    own_names = {"channels": list(model.channels), "covariates": list(model.covariates)}
    source = formats.interpret(content, ReadOptions(**merged.given() | own_names), notes)
    if len(source.channels) != len(model.channels):
        raise InputError(
            f"The model fills {shorten(model.channels)}, but here only {shorten(source.channels)} can be. Check the "
            "options."
        )
    return source


def _stored(model: Any) -> dict[str, Any]:
    data = model.config["data"] if "path" in model.config["data"] else {}
    return {key: value for key, value in data.items() if hasattr(ReadOptions, key) and value is not None}


def _over(options: ReadOptions, stored: dict[str, Any]) -> ReadOptions:
    if options.quality is not None and (options.clear is not None or options.bad_bits is not None):
        stored = {key: value for key, value in stored.items() if key not in ("clear", "bad_bits")}
    return ReadOptions(**stored | options.given())
