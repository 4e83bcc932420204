"""Divides a config's `data` section between the settings of training and the `_target_` that reads the data."""

import inspect
from collections.abc import Sequence

from hpfilter_train.building import Section, build, resolve
from hpfilter_train.io.loaders import listed_paths, load_file, require_separate_files
from hpfilter_train.io.options import PATH_KEYS
from hpfilter_train.training.settings import TaskSettings

# The keys under `data` that say how to train. The others go to its `_target_`.
_TRAINING_KEYS = ("normalize", "split", "window", "batch_size", "steps_per_epoch", "validation_cells")
# So do these, unless the `_target_` has an argument of that name.
_OPTIONAL_KEYS = ("kind", "bounds", "reject", "margin", "blend_rounds", "num_workers", "features")


def settings_in(config: Section) -> TaskSettings:
    options = {key: config["data"][key] for key in _training_keys(config["data"])}
    options["split"] = build("data.split", options["split"])
    return TaskSettings(masking=build("masking", config["masking"]), seed=config["seed"], **options)


def held_out_data(config: Section) -> dict[str, object]:
    """What the `_target_` gives for `validation_path` and `test_path`, under the names `validation` and `test`."""
    data = config["data"]
    paths = {key: data[key] for key in _unclaimed(data, PATH_KEYS[1:]) if data[key] is not None}
    require_separate_files([path for given in (data.get("path"), *paths.values()) for path in listed_paths(given)])
    return {
        key.removesuffix("_path"): call_data_target({"data": {**data, "path": path}}) for key, path in paths.items()
    }


def call_data_target(config: Section) -> object:
    data = config["data"]
    ours = [*_training_keys(data), *_unclaimed(data, PATH_KEYS[1:])]
    section = {key: value for key, value in data.items() if key not in ours}
    if data.get("blend_rounds") and resolve("data", data) is load_file:
        section["neighbours"] = True
    return build("data", section)


def _training_keys(data: Section) -> list[str]:
    return [*_TRAINING_KEYS, *_unclaimed(data, _OPTIONAL_KEYS)]


def _unclaimed(data: Section, keys: Sequence[str]) -> list[str]:
    arguments = inspect.signature(resolve("data", data)).parameters
    return [key for key in keys if key in data and key not in arguments]
