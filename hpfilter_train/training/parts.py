"""The built-in configs, and the parts of a model as Python names them."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from hpfilter_train.building import Section
from hpfilter_train.checks import require_choice
from hpfilter_train.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

# The name of a built-in config, a class, a `functools.partial` of a class, or a config section.
Part = str | type | partial | Section
_SCALARS = (str, int, float, type(None))


def built_in(group: str, name: str) -> dict[str, Any]:
    names = sorted(path.stem for path in (CONFIGS / group).glob("*.yaml"))
    require_choice(group, name, names)
    return yaml.safe_load((CONFIGS / group / f"{name}.yaml").read_text(encoding="utf-8"))


def section_for(group: str, part: Part) -> dict[str, Any]:
    """The config section that builds `part`. A checkpoint stores this, since it holds no objects."""
    if isinstance(part, str):
        return built_in(group, part)
    if isinstance(part, type):
        return {"_target_": _full_name(part)}
    if isinstance(part, partial) and not part.args:
        return {"_target_": _full_name(part.func), **_plain(group, part.keywords)}
    if isinstance(part, Mapping):
        return _plain(group, part)
    raise InputError(
        f"{group} is a {type(part).__name__} object, which a checkpoint could not build again. Give the name of a "
        "built-in one, a class, or functools.partial(CLASS, option=VALUE)."
    )


def section_of(instance: Callable[..., object]) -> dict[str, Any]:
    """How a masking or a split is recorded: by name, and with its options if it is a dataclass."""
    section: dict[str, Any] = {"_target_": _full_name(type(instance))}
    if is_dataclass(instance):
        options = {field.name: getattr(instance, field.name) for field in fields(instance)}
        section |= {name: value for name, value in options.items() if isinstance(value, _SCALARS)}
    return section


def _full_name(target: Callable[..., object]) -> str:
    # Our own classes go by their public names, which later releases keep.
    module = target.__module__
    if module.startswith("hpfilter_train."):
        module = ".".join(module.split(".")[:2])
    elif module.startswith("torch.optim.") and module != "torch.optim.lr_scheduler":
        module = "torch.optim"
    return f"{module}.{target.__qualname__}"


def _plain(key: str, value: object) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _plain(f"{key}.{name}", item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(key, item) for item in value]
    if isinstance(value, float):
        # NumPy's float64 is a float too, but would stop the checkpoint from loading.
        return float(value)
    if isinstance(value, _SCALARS):
        return value
    raise InputError(
        f"{key} is a {type(value).__name__}, which a checkpoint cannot hold. Give numbers, text, lists or dicts."
    )
