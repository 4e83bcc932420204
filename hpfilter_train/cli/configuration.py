"""From a command line to a run's plain config, with one clear message for each mistake."""

import argparse
import difflib
import glob
import re
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from hydra.errors import MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import ReadOptions, is_number
from hpfilter_train.training.records import read_mapping

_PACKAGE = Path(__file__).parents[1]
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
# Outside a sweep, their values are taken as typed, commas and all.
_VERBATIM = ("resume", "hydra.run.dir", "data.path", *(f"data.{entry.name}" for entry in fields(ReadOptions)))
_HARDWARE = ("accelerator", "devices", "num_nodes", "strategy")


def completed(arguments: list[str]) -> list[str]:
    """The arguments for Hydra: `resume=RUN` also sets the run folder, and a path needs no quotes."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--multirun", "-m", action="store_true")
    flags = parser.parse_known_args(arguments)[0]
    for path in Path(flags.config_dir).rglob("*.yaml") if flags.config_dir else ():
        if (FOLDER / path.relative_to(flags.config_dir)).exists() and not FOLDER.samefile(flags.config_dir):
            raise InputError(f"{path} has the name of a built-in config, so Hydra would ignore it. Rename it.")
    result = []
    for argument in arguments:
        key, _, value = argument.partition("=")
        if (
            key in _VERBATIM
            and not flags.multirun
            and not is_number(value)
            and not re.match(r"""['"\[]|null$|.*\${""", value)
        ):
            value = "'{}'".format(value.replace("'", r"\'"))
            argument = f"{key}={value}"
        result.append(argument)
        if key == "resume" and value != "null":
            if flags.multirun:
                raise InputError("resume continues one run, so it cannot be part of a sweep. Leave out -m.")
            read_mapping(Path(value.strip("'\"").replace(r"\'", "'")) / "run.json")
            result.append(f"hydra.run.dir={value}")
    return result


def plain(composed: DictConfig) -> dict[str, Any]:
    """Resolved and in plain containers, which a checkpoint can hold."""
    config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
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


def resumed(composed: DictConfig, folder: Path, overrides: Sequence[str]) -> dict[str, Any]:
    """The run's own config. Only the trainer, the callbacks and the logger may change."""
    from hpfilter_train.models.checkpoint import require_trusted

    stored = read_mapping(folder / "config.yaml")
    shipped = [name for file in FOLDER.rglob("*.yaml") for name in re.findall(r"_target_: (\S+)", file.read_text())]
    own = [composed.trust] if isinstance(composed.trust, str) else composed.trust
    require_trusted(stored, own, folder, "trust=[{}]", known=shipped)
    config = OmegaConf.create(stored)
    for override in overrides:
        key = override.lstrip("+~").partition("=")[0]
        value = OmegaConf.select(composed, key)
        if key in ("resume", "trust") or (key == "experiment" and composed.name == stored["name"]):
            continue
        if key == "trainer":
            config.trainer.update({name: value[name] for name in _HARDWARE})
        elif key.partition(".")[0] in ("trainer", "callbacks", "logger"):
            OmegaConf.update(config, key, value, merge=False)
        elif composed.resume and OmegaConf.select(config, key) != value:
            raise InputError(
                f"{override} cannot change a run that resumes with its own config. Leave it out or start a new run; "
                "only trainer, callbacks and logger settings may change."
            )
    return OmegaConf.to_container(config)  # type: ignore[return-value]


def explain(error: BaseException) -> str:
    if isinstance(error, InputError):
        # The readers name their options as flags.
        flags = "|".join(entry.name.replace("_", "-") for entry in fields(ReadOptions))
        return re.sub(
            f"--({flags})\\b(?:[ =](?=[A-Z0-9'-]|dmy|mdy|ymd|none|point|comma|inf|number))?", _as_key, str(error)
        )
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is required by this experiment. Add {error.full_key}=VALUE to the command."
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return _unknown(f"There is no {group} named {name!r}.", name, error.options)
    if isinstance(error, MissingConfigException) and str(error.missing_cfg_file).startswith("hydra/"):
        return f"{error.missing_cfg_file} is not installed. Run `pip install 'hpfilter-train[sweep]'`."
    parent = getattr(error.__cause__, "parent_node", None)
    if isinstance(parent, DictConfig):
        key = str(error.__cause__.full_key)  # type: ignore[union-attr]
        groups = [path.name for path in FOLDER.iterdir() if path.is_dir() and "." not in key]
        return _unknown(f"There is no setting {key!r}.", key.rpartition(".")[2], [*map(str, parent), *groups])
    return str(error).partition("Config search path")[0].strip()


def _as_key(flag: re.Match[str]) -> str:
    return f"data.{flag[1].replace('-', '_')}{'=' * (flag[0][-1] in ' =')}"


def _unknown(problem: str, name: str, choices: Sequence[str]) -> str:
    valid = sorted({choice for choice in choices if not choice.startswith("_")})
    guess = "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(name, valid, 1))
    return f"{problem}{guess} Choose one of: {', '.join(valid)}."
