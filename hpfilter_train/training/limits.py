"""Sizes above what any real run needs. A slip of some digits then stops at once, and not when memory runs out."""

from collections.abc import Mapping

from hpfilter_train.building import Section
from hpfilter_train.errors import InputError, spelled

LARGEST = {
    "encoder": {"width": 4096, "depth": 128, "heads": 256},
    "head": {"lags": 512, "latents": 1024, "decoder_width": 4096, "particles": 1024},
    "data": {"window": 10**6, "batch_size": 65_536, "steps_per_epoch": 10**7, "num_workers": 256, "blend_rounds": 100},
    "trainer": {"devices": 1024},
}
# A block of any built-in encoder has at least this many matrices of width × width.
MATRICES_PER_BLOCK = 3
# With their gradients and Adam's state, these take 16 GB.
MOST_WEIGHTS = 10**9
LARGEST_DILATION = 10**6
LARGEST_SEED = 2**63 - 1


def require_within_limits(config: Section) -> None:
    """Of the sections that `config` has. Values that are no whole numbers are left to whatever reads them."""
    for group, limits in LARGEST.items():
        counts = _counts(config, group)
        for name, largest in limits.items():
            _require_at_most(spelled(name, section=group), counts.get(name, 0), largest)
    if isinstance(config.get("seed"), int):
        _require_at_most("seed", config["seed"], LARGEST_SEED)
    _require_a_possible_encoder(_counts(config, "encoder"))


def _counts(config: Section, group: str) -> dict[str, int]:
    section = config.get(group)
    if not isinstance(section, Mapping):
        return {}
    # A class of the user's may mean something else by these names.
    if group in ("encoder", "head") and not str(section.get("_target_")).startswith("hpfilter_train."):
        return {}
    return {name: value for name, value in section.items() if isinstance(value, int)}


def _require_at_most(key: str, value: int, largest: int) -> None:
    if value > largest:
        raise InputError(f"{key} is {value}, but the limit is {largest}. Lower it.")


def _require_a_possible_encoder(counts: Mapping[str, int]) -> None:
    width, depth, growth, cycle = (max(counts.get(name, 1), 1) for name in ("width", "depth", "growth", "cycle"))
    keys = {name: spelled(name, section="encoder") for name in ("width", "depth", "growth", "cycle")}
    if MATRICES_PER_BLOCK * width**2 * depth > MOST_WEIGHTS:
        raise InputError(
            f"{keys['width']}={width} and {keys['depth']}={depth} give more than the limit of {MOST_WEIGHTS:,} "
            "weights. Lower one of them."
        )
    if growth ** (min(depth, cycle) - 1) > LARGEST_DILATION:
        raise InputError(
            f"{keys['growth']}={growth} and {keys['cycle']}={cycle} give a dilation above the limit of "
            f"{LARGEST_DILATION:,} steps. Lower one of them."
        )
