"""Finds the settings that a config lacks, and those that change nothing. An ablation over one would be false."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence

from hpfilter_train.building import Section
from hpfilter_train.errors import InputError
from hpfilter_train.training.parts import CONFIGS

# The top-level keys that a run reads. Whatever builds a section refuses the options that it does not know.
_READ = (
    *("name", "seed", "resume", "init", "trust", "schedule"),
    *("data", "masking", "encoder", "head", "loss", "optimizer", "scheduler", "metrics"),
    *("trainer", "callbacks", "logger"),
)
# What a run looks up within them, and the built-in config that has those keys.
_LOOKED_UP = {
    "schedule": ("train", ("warmup",)),
    "data": ("data/sensors", ("normalize", "split", "window", "batch_size", "steps_per_epoch", "validation_cells")),
    "trainer": (
        "trainer/default",
        (
            "accelerator",
            "devices",
            "num_nodes",
            "strategy",
            "precision",
            "max_epochs",
            "max_steps",
            "enable_progress_bar",
        ),
    ),
}
_SET_BY_THE_RUN = ("callbacks", "plugins", "logger", "default_root_dir")
_HINTS = {
    "ckpt_path": "resume=RUN or init=RUN",
    "schedule._target_": "scheduler._target_",
    "lr": "optimizer.lr",
}


def require_complete(config: Section) -> None:
    """Name the keys that a run reads and `config` lacks."""
    _refuse_missing([key for key in _READ if key not in config], "train")
    for group, (example, names) in _LOOKED_UP.items():
        section = config[group] if isinstance(config[group], Mapping) else {}
        _refuse_missing([f"{group}.{name}" for name in names if name not in section], example)


def _refuse_missing(keys: Sequence[str], example: str) -> None:
    if keys:
        raise InputError(
            f"The config has no {', '.join(keys)}. Leave out what removes that from the command, or add it to your "
            f"config as {CONFIGS / example}.yaml and its defaults do."
        )


def refuse_unread(config: Section, unresolved: str) -> None:
    """`unresolved` is the config's text, in which one setting may refer to another."""
    keys = [leaf for key, value in config.items() if key not in _READ for leaf in _leaves(key, value)]
    keys += [f"schedule.{key}" for key in config["schedule"] if key != "warmup"]
    keys += [f"trainer.{key}" for key in _SET_BY_THE_RUN if key in config["trainer"]]
    references = re.findall(r"\$\{(?:oc\.select:)?\.*([\w.]+)", unresolved)
    keys = [key for key in keys if not any(_is_within(key, reference) for reference in references)]
    if keys:
        known = [leaf for key in _READ for leaf in _leaves(key, config[key]) if leaf not in keys]
        raise InputError(
            f"Nothing reads {', '.join(_with_hint(key, known) for key in keys)}. Correct or remove what is named. A "
            "setting of your own belongs under the class that takes it, or is referred to there as ${NAME}."
        )


def _with_hint(key: str, known: Sequence[str]) -> str:
    hints = [_HINTS[key]] if key in _HINTS else difflib.get_close_matches(key, known, 1, cutoff=0.8)
    return f"{key} (did you mean {hints[0]}?)" if hints else key


def idle_overrides(config: Section, overrides: Sequence[str]) -> list[str]:
    """Those that another choice has put out of use, with the reason. A grid over heads cannot avoid them."""
    keys = [override.lstrip("+").partition("=")[0] for override in overrides]
    return [f"{key} ({reason})" for idle, reason in _idle_settings(config) for key in keys if _is_within(key, idle)]


def warning_about(unread: Sequence[str]) -> str:
    return f"Warning: Nothing reads these settings, so they do not change the result: {', '.join(unread)}."


def _leaves(key: str, value: object) -> Iterator[str]:
    if isinstance(value, Mapping) and value:
        for name, inner in value.items():
            yield from _leaves(f"{key}.{name}", inner)
    else:
        yield key


def _is_within(key: str, section: str) -> bool:
    return key == section or key.startswith(f"{section}.")


def _idle_settings(config: Section) -> Iterator[tuple[str, str]]:
    """Known settings that another choice has put out of use, each with the reason."""
    if config["scheduler"]:
        yield "schedule.warmup", "only scheduler=default has a warm-up"
    head, loss = config["head"], config["loss"]
    if not isinstance(head, Mapping) or not isinstance(loss, Mapping):
        return
    if head.get("_target_") == "hpfilter_train.models.VariationalHead":
        yield "loss", "the variational head trains on its own bound"
    elif loss.get("_target_") == "hpfilter_train.training.HiddenLoss" and loss.get("kind") != "huber":
        yield "loss.delta", "only the Huber loss has one"
    if head.get("alpha") == "constant" and head.get("weights") is False and not head.get("prior"):
        yield "encoder", "the constant head uses no encoder"
