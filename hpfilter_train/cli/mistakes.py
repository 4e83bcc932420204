"""One clear message for each mistake in a training command. Hydra's own are long, and name no alternative."""

import difflib
from collections.abc import Sequence

from hydra.errors import MissingConfigException
from omegaconf import DictConfig
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from hpfilter_train.errors import InputError
from hpfilter_train.training.parts import CONFIGS


def message_for(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is required by this experiment. Add {error.full_key}=VALUE to the command."
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return _unknown(f"There is no {group} named {name!r}.", name, error.options)
    if isinstance(error, MissingConfigException) and str(error.missing_cfg_file).startswith("hydra/"):
        return f"{error.missing_cfg_file} is not installed. Run `pip install 'hpfilter-train[sweep]'`."
    cause = error.__cause__
    if isinstance(cause, OmegaConfBaseException) and isinstance(cause.parent_node, DictConfig):
        section, _, name = str(cause.full_key).rpartition(".")
        choices = [str(key) for key in cause.parent_node]
        if not section:
            choices += [path.name for path in CONFIGS.iterdir() if path.is_dir()]
        return _unknown(f"There is no setting {str(cause.full_key)!r}.", name, choices)
    return str(error).partition("Config search path")[0].strip()


def _unknown(problem: str, name: str, choices: Sequence[str]) -> str:
    valid = sorted({choice for choice in choices if not choice.startswith("_")})
    matches = difflib.get_close_matches(name, valid, 1)
    guess = f" Did you mean {matches[0]!r}?" if matches else ""
    return f"{problem}{guess} Choose one of: {', '.join(valid)}."
