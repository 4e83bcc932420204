"""A stored config names classes, and building them runs their code. This decides which ones it may name."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from hpfilter_train.errors import InputError

# A stored config may name what these modules export.
_HARMLESS_MODULES = (
    "hpfilter_train.data",
    "hpfilter_train.models",
    "hpfilter_train.training",
    "torch.optim",
    "torch.optim.lr_scheduler",
    "torchmetrics",
    "torchmetrics.regression",
)


@dataclass(frozen=True)
class Trust:
    """What a stored config may name beside the harmless classes."""

    modules: str | Sequence[str] = ()  # that the user has vouched for
    option: str = "trust=[{}]"  # how the user does that, with `{}` for the module
    knows: Callable[[str], bool] = lambda _: False  # whether the caller builds this target anyway

    @classmethod
    def as_in(cls, config: object, modules: str | Sequence[str] = ()) -> "Trust":
        """Trust in the targets of `config`, which is the user's own or has passed the check."""
        return cls(modules, knows=set(targets_in(config)).__contains__)

    def require(self, config: Mapping[str, object], source: Path, builds: Collection[str] | None) -> None:
        """Refuse a config that names anything else in the sections that the caller `builds`; None means all."""
        sections = [section for key, section in config.items() if builds is None or key in builds]
        trusted = [self.modules] if isinstance(self.modules, str) else self.modules
        for target in targets_in(sections):
            if self.knows(target) or _is_harmless(target):
                continue
            if not any(target == prefix or target.startswith(f"{prefix}.") for prefix in trusted):
                module = target.rpartition(".")[0] or target
                raise InputError(
                    f"{source} names {target}, which is not part of hpfilter-train, and loading it would run that "
                    f"code. If you trust it, pass {self.option.format(module)}."
                )


def targets_in(section: object) -> Iterator[str]:
    """Every `_target_` in a config, at any depth."""
    if isinstance(section, Mapping):
        if "_target_" in section:
            yield str(section["_target_"])
        section = list(section.values())
    if isinstance(section, list | tuple):
        for item in section:
            yield from targets_in(item)


def _is_harmless(target: str) -> bool:
    module, _, name = target.rpartition(".")
    if module not in _HARMLESS_MODULES:
        return False
    # Of torchmetrics, only the measures of regression: some of the others download and run models.
    listing = "torchmetrics.regression" if module == "torchmetrics" else module
    return name in import_module(listing).__all__
