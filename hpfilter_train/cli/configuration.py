"""From a command line to a run's plain config."""

import argparse
import glob
import inspect
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from hpfilter_train.building import resolve
from hpfilter_train.cli.quoting import LIST_OPTIONS, for_hydra, text_of
from hpfilter_train.errors import InputError
from hpfilter_train.io.options import PATH_KEYS
from hpfilter_train.stored.config import read_config, read_mapping
from hpfilter_train.stored.trust import Trust, targets_in
from hpfilter_train.training.parts import CONFIGS, built_in

Config = dict[str, Any]

_HARDWARE = ("accelerator", "devices", "num_nodes", "strategy")
_FREE_WHEN_RESUMING = ("trainer", "callbacks")
_BEST = "callbacks.best_checkpoint"
_PROFILER = "lightning.pytorch.profilers.SimpleProfiler"
# They name a run within the user's own account.
_LOGGER_LABELS = ("project", "id", "name", "group", "tags", "notes", "job_type", "prefix", "checkpoint_name")


def hydra_arguments(arguments: list[str]) -> list[str]:
    """The arguments for Hydra: `resume=RUN` also sets the run folder, and a path needs no quotes."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--multirun", "-m", action="store_true")
    flags, _ = parser.parse_known_args(arguments)
    if flags.config_dir:
        _refuse_built_in_names(Path(flags.config_dir))
    result = [for_hydra(argument, sweeping=flags.multirun) for argument in arguments]
    for argument in result[:]:
        key, _, value = argument.partition("=")
        if key == "resume" and value != "null":
            if flags.multirun:
                raise InputError("resume continues one run, so it cannot be part of a sweep. Leave out -m.")
            # Refuses a folder that holds no run, before Hydra would create it.
            read_mapping(Path(text_of(argument)) / "run.json")
            result.append(f"hydra.run.dir={value}")
        if flags.multirun and key in LIST_OPTIONS and "," in value and value[0] not in "['\"":
            as_list = shlex.quote(f"{key}=[{value}]")
            print(f"In a sweep, {argument} is a job for each value. For one list, write {as_list}.")
    return result


def _refuse_built_in_names(own: Path) -> None:
    for path in own.rglob("*.yaml"):
        if (CONFIGS / path.relative_to(own)).exists() and not CONFIGS.samefile(own):
            raise InputError(f"{path} has the name of a built-in config, so Hydra would ignore it. Rename it.")


def _key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def plain_config(composed: DictConfig) -> Config:
    """Resolved and in plain containers, which a checkpoint can hold."""
    config = cast(Config, OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))
    data = config["data"]
    for key in PATH_KEYS:
        if isinstance(data.get(key), list):
            data[key] = [_existing(key, path) for path in data[key]]
        elif data.get(key) is not None:
            data[key] = _existing(key, data[key])
    if isinstance(data.get("dates"), str) and Path(data["dates"]).exists():
        data["dates"] = str(Path(data["dates"]).absolute())
    return config


def without_foreign_settings(config: Config, overrides: Sequence[str]) -> Config:
    """An experiment tunes its own encoder, masking and optimiser. Another in their place gets only what it takes.

    A setting in the command stays, so that a class that does not take it is refused.
    """
    experiments = [built_in("experiment", path.stem) for path in (CONFIGS / "experiment").glob("*.yaml")]
    given = set(map(_key_of, overrides))
    result = dict(config)
    for group in ("encoder", "masking", "optimizer"):
        arguments = inspect.signature(resolve(group, config[group])).parameters
        if not any(argument.kind is argument.VAR_KEYWORD for argument in arguments.values()):
            tuned = {name for experiment in experiments for name in experiment.get(group, ())}
            foreign = {name for name in tuned if name not in arguments and f"{group}.{name}" not in given}
            result[group] = {name: value for name, value in config[group].items() if name not in foreign}
    return result


def _existing(key: str, given: object) -> str:
    """Absolute, so that the run resumes from any directory."""
    path = Path(str(given)).expanduser()
    if not path.exists() and not glob.glob(str(path), recursive=True):
        raise InputError(
            f"data.{key}={given} does not exist. Give a file, a folder, a pattern like 'a/*.csv', or a list of sites "
            "like '[a.nc,b.nc]'."
        )
    return str(path.absolute())


def with_initial_network(config: Config, overrides: Sequence[str], chosen: Collection[str]) -> Config:
    """For `init=RUN`: the config with that run's encoder, head and covariates, but for what the command says of them.

    `chosen` are the groups that Hydra has composed. A run's stored config has none, and is complete as it is.
    """
    # torch takes seconds to import, which a mistake in the command should not cost.
    from hpfilter_train.data.categories import categories_among, variables_of
    from hpfilter_train.stored.checkpoint import find_checkpoint, read_checkpoint

    path = find_checkpoint(str(config["init"])).absolute()
    keys = [_key_of(override) for override in overrides]
    groups = [group for group in ("encoder", "head") if group in chosen and group not in keys]
    trust = Trust.as_in([config[group] for group in groups], config["trust"])
    checkpoint = read_checkpoint(path, trust, builds=groups)
    stored = checkpoint["config"]
    result: Config = config | {"init": str(path)}
    covariates = checkpoint["profile"]["covariates"]
    if covariates and "covariates" in config["data"] and config["data"]["covariates"] is None:
        result["data"] = config["data"] | {"covariates": stored["data"].get("covariates") or variables_of(covariates)}
        result["data"]["categories"] = config["data"].get("categories") or categories_among(covariates)
    for group in groups:
        changed = {key.split(".")[1] for key in keys if key.startswith(f"{group}.")}
        result[group] = stored[group] | {name: value for name, value in config[group].items() if name in changed}
    return result


def resumed_config(composed: DictConfig, folder: Path, overrides: Sequence[str]) -> Config:
    """The run's own config. Only the trainer, the callbacks and the logger may change.

    The stored config stays in plain containers, where no text of it is taken for an interpolation.
    """
    own = cast(Config, OmegaConf.to_container(composed, resolve=True))
    keys = [_key_of(override) for override in overrides]
    # A requeued job cannot add `trust`, and its own command names the same classes.
    built = {key: section for key, section in own.items() if key != "logger"}
    config = read_config(folder, Trust.as_in([built, {"_target_": _PROFILER}], own["trust"]), builds=built)
    config["trust"] = own["trust"]
    config["logger"] = _resumed_logger(config["logger"] or {}, own["logger"], keys)
    # A profiler writes wherever its settings say, so only the command may ask for one.
    config["trainer"].pop("profiler", None)
    config["trainer"] |= {name: value for name, value in own["trainer"].items() if name == "profiler"}
    best = _select(config, _BEST)
    for override, key in zip(overrides, keys, strict=True):
        group = key.partition(".")[0]
        value = _select(own, key)
        if group in ("resume", "trust", "logger") or (key == "experiment" and own["name"] == config["name"]):
            continue
        if key == "trainer":
            config["trainer"] |= {name: value[name] for name in _HARDWARE}
        elif key == "callbacks":
            config["callbacks"] = {**(value or {}), "best_checkpoint": best}
        elif group in _FREE_WHEN_RESUMING and not key.startswith(_BEST):
            _assign(config, key, value)
        elif own["resume"] and _select(config, key) != value:
            raise InputError(
                f"{override} cannot change a run that resumes with its own config. Leave it out or start a new run; "
                "only trainer, logger and callbacks settings may change, and not which checkpoint is the best."
            )
    return config


def _resumed_logger(stored: Config, own: Config | None, keys: Sequence[str]) -> Config:
    """The user's own logger, with the stored one's labels and opt-outs.

    A folder may come from anyone, so it has no say in where the data or the user's key go, nor in what is uploaded.
    """
    own = own or {}
    if "logger" in keys or "logger._target_" in keys:
        return own
    if stored.get("_target_") != own.get("_target_"):
        if stored:
            print(f"The run goes on without its logger, {stored.get('_target_')}. To keep it, name it in the command.")
        return {}
    kept = {name: stored[name] for name in _LOGGER_LABELS if name in stored and not any(targets_in(stored[name]))}
    kept |= {name: False for name in ("plots", "log_model") if stored.get(name) is False}
    modes = (stored.get("mode"), _select(stored, "settings.mode"))
    if "disabled" in modes:
        kept["mode"] = "disabled"
    if stored.get("offline") or "offline" in modes or "dryrun" in modes:
        kept["offline"] = True
    given = {key.split(".")[1] for key in keys if key.startswith("logger.")}
    logger = own | {name: value for name, value in kept.items() if name not in given}
    if dropped := [name for name, value in stored.items() if value and value != logger.get(name) and name not in given]:
        print(f"The run goes on without the stored logger.{', logger.'.join(dropped)}. To keep one, give it again.")
    return logger


def _select(config: Config, key: str) -> Any:
    """The value at a dotted key, or None."""
    found: Any = config
    for name in key.split("."):
        found = found.get(name) if isinstance(found, dict) else None
    return found


def _assign(config: Config, key: str, value: object) -> None:
    *sections, last = key.split(".")
    for name in sections:
        config[name] = config.get(name) or {}
        config = config[name]
    config[last] = value
