"""Finds settings that change nothing. An ablation over one of them would be false."""

import re
from collections.abc import Iterator, Mapping, Sequence

from hpfilter_train.building import Section

# The top-level keys that a run reads. Whatever builds a section refuses the options that it does not know.
_READ = (
    *("name", "seed", "resume", "init", "trust", "schedule"),
    *("data", "masking", "encoder", "head", "loss", "optimizer", "scheduler", "metrics"),
    *("trainer", "callbacks", "logger"),
)
_SET_BY_THE_RUN = ("callbacks", "plugins", "logger", "default_root_dir")
_HINTS = {
    "ckpt_path": "use resume=RUN or init=RUN",
    "schedule._target_": "use scheduler._target_",
    "lr": "use optimizer.lr",
}


def unread_settings(config: Section, unresolved: str, overrides: Sequence[str]) -> list[str]:
    """Their keys, some with a reason. `unresolved` is the config's text, in which one setting may refer to another."""
    keys = [leaf for key, value in config.items() if key not in _READ for leaf in _leaves(key, value)]
    keys += [f"schedule.{key}" for key in config["schedule"] if key != "warmup"]
    keys += [f"trainer.{key}" for key in _SET_BY_THE_RUN if key in config["trainer"]]
    references = re.findall(r"\$\{(?:oc\.select:)?\.*([\w.]+)", unresolved)
    keys = [key for key in keys if not any(_is_within(key, reference) for reference in references)]
    found = [f"{key} ({_HINTS[key]})" if key in _HINTS else key for key in keys]

    overridden = [override.lstrip("+").partition("=")[0] for override in overrides]
    for idle, reason in _idle_settings(config):
        found += [f"{key} ({reason})" for key in overridden if _is_within(key, idle)]
    return found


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
    if config.get("scheduler"):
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
