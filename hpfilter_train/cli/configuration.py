"""From a command line to a run's plain config."""

import argparse
import glob
import re
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from hpfilter_train.building import targets_in
from hpfilter_train.errors import InputError
from hpfilter_train.io.options import ReadOptions, is_number
from hpfilter_train.training.parts import CONFIGS
from hpfilter_train.training.records import read_mapping

Config = dict[str, Any]

_DATA_OPTIONS = ("path", "kind", "bounds", *(entry.name for entry in fields(ReadOptions)))
# Outside a sweep, their values are taken as typed, commas and all.
_VERBATIM = ("resume", "init", "hydra.run.dir", *(f"data.{name}" for name in _DATA_OPTIONS))
# A quoted value, a list, a dict, null or an interpolation.
_HYDRA_SYNTAX = re.compile(r"""['"\[]|{.*:.*}$|null$|.*\${""")
_HARDWARE = ("accelerator", "devices", "num_nodes", "strategy")
_FREE_WHEN_RESUMING = ("trainer", "callbacks", "logger")
_HOW_TO_TRUST = "trust=[{}]"


def hydra_arguments(arguments: list[str]) -> list[str]:
    """The arguments for Hydra: `resume=RUN` also sets the run folder, and a path needs no quotes."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--multirun", "-m", action="store_true")
    flags, _ = parser.parse_known_args(arguments)
    if flags.config_dir:
        _refuse_built_in_names(Path(flags.config_dir))
    result = []
    for argument in arguments:
        key, _, value = argument.partition("=")
        if key in _VERBATIM and not flags.multirun:
            value = _quoted(value)
            argument = f"{key}={value}"
        result.append(argument)
        if key == "resume" and value != "null":
            if flags.multirun:
                raise InputError("resume continues one run, so it cannot be part of a sweep. Leave out -m.")
            # Refuses a folder that holds no run, before Hydra would create it.
            read_mapping(Path(_unquoted(value)) / "run.json")
            result.append(f"hydra.run.dir={value}")
    return result


def _refuse_built_in_names(own: Path) -> None:
    for path in own.rglob("*.yaml"):
        if (CONFIGS / path.relative_to(own)).exists() and not CONFIGS.samefile(own):
            raise InputError(f"{path} has the name of a built-in config, so Hydra would ignore it. Rename it.")


def _quoted(value: str) -> str:
    if is_number(value) or _HYDRA_SYNTAX.match(value):
        return value
    escaped = value.replace("'", r"\'")
    return f"'{escaped}'"


def _unquoted(value: str) -> str:
    return value.strip("'\"").replace(r"\'", "'")


def _key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def plain_config(composed: DictConfig) -> Config:
    """Resolved and in plain containers, which a checkpoint can hold."""
    config = cast(Config, OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))
    data = config["data"]
    if "path" in data:
        path = Path(str(data["path"])).expanduser()
        if not path.exists() and not glob.glob(str(path), recursive=True):
            raise InputError(
                f"data.path={data['path']} does not exist. Give a file, a folder or a pattern like 'a/*.csv'."
            )
        # Absolute, so that the run resumes from any directory.
        data["path"] = str(path.absolute())
    if isinstance(data.get("dates"), str) and Path(data["dates"]).exists():
        data["dates"] = str(Path(data["dates"]).absolute())
    return config


def with_initial_network(config: Config, overrides: Sequence[str]) -> Config:
    """For `init=RUN`: the config with that run's encoder and head, but for what the command says about them."""
    # torch takes seconds to import, which a mistake in the command should not cost.
    from hpfilter_train.models.checkpoint import find_checkpoint, read_checkpoint, require_trusted

    path = find_checkpoint(str(config["init"])).absolute()
    stored = read_checkpoint(path)["config"]
    keys = [_key_of(override) for override in overrides]
    result = config | {"init": str(path)}
    for group in ("encoder", "head"):
        if group in keys:
            continue
        require_trusted(stored[group], config["trust"], path, _HOW_TO_TRUST, known=[config[group]["_target_"]])
        changed = {key.split(".")[1] for key in keys if key.startswith(f"{group}.")}
        result[group] = stored[group] | {name: value for name, value in config[group].items() if name in changed}
    return result


def resumed_config(composed: DictConfig, folder: Path, overrides: Sequence[str]) -> Config:
    """The run's own config. Only the trainer, the callbacks and the logger may change."""
    from hpfilter_train.models.checkpoint import require_trusted

    stored = read_mapping(folder / "config.yaml")
    # A requeued job cannot add `trust`, and its own command names the same classes.
    named = targets_in(OmegaConf.to_container(composed))
    require_trusted(stored, composed.trust, folder, _HOW_TO_TRUST, known=[*_built_in_targets(), *named])
    config = OmegaConf.create(stored)
    for override in overrides:
        key = _key_of(override)
        value = OmegaConf.select(composed, key)
        if key in ("resume", "trust") or (key == "experiment" and composed.name == stored["name"]):
            continue
        if key == "trainer":
            config.trainer.update({name: value[name] for name in _HARDWARE})
        elif key.partition(".")[0] in _FREE_WHEN_RESUMING:
            OmegaConf.update(config, key, value, merge=False)
        elif composed.resume and OmegaConf.select(config, key) != value:
            raise InputError(
                f"{override} cannot change a run that resumes with its own config. Leave it out or start a new run; "
                "only trainer, callbacks and logger settings may change."
            )
    return cast(Config, OmegaConf.to_container(config))


def _built_in_targets() -> list[str]:
    texts = [file.read_text(encoding="utf-8") for file in CONFIGS.rglob("*.yaml")]
    return re.findall(r"_target_: (\S+)", "\n".join(texts))
