"""Brings what earlier releases stored to the present format. Each migration may run any number of times."""

from collections.abc import Mapping
from typing import Any

from hpfilter_train.stored.format2.migration import set_the_correction_apart

# Version 2 added kinds, and a network that corrects the blend. Version 3 stacks the network with the blend instead.
FORMAT_VERSION = 3


def migrate_checkpoint(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """Its `format_version` stays the one that it was written in."""
    result = {**checkpoint, "config": migrate_config(checkpoint["config"])}
    if "callbacks" in checkpoint:
        result["callbacks"] = {_callback_key(key): state for key, state in checkpoint["callbacks"].items()}
    if not str(result["config"]["encoder"].get("_target_")).startswith("hpfilter_train."):
        # Unless a limit was stored, a user's encoder has always been given whole series.
        result["config"].setdefault("encoder_limit", {"steps": 16384, "exact": False})
    if "shares" in result.get("calibration", {}):
        result["calibration"] = calibration = dict(result["calibration"])
        channels = len(result["profile"]["channels"])
        calibration["head_weights"] = {name: [share] * channels for name, share in calibration.pop("shares").items()}
    return set_the_correction_apart(result) if "members" in result["profile"] else result


def _callback_key(key: str) -> str:
    """Lightning finds a callback's state by the name of its class. Formats 1 and 2 had one for both checkpoints."""
    if not key.startswith("_Checkpoint{"):
        return key
    return ("Last" if "'monitor': None" in key else "Best") + key.removeprefix("_")


def migrate_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config with each setting that came later, at the value with which the run does what it did."""
    result = _with_defaults(config, {"init": None, "trust": [], "scheduler": {}, "metrics": {}, "data": {}})
    result["data"] = _with_defaults(
        result["data"], {"kind": "plain", "bounds": None, "blend_rounds": 0, "features": []}
    )
    if "num_workers" not in result["data"]:
        result["data"]["num_workers"] = 0
        # Before version 3, which brought that setting, this head ignored the blend.
        if result["head"].get("_target_") == "hpfilter_train.models.VariationalHead":
            result["data"]["blend_rounds"] = 0
    if "callbacks" in result:
        best = {"_target_": "hpfilter_train.training.BestCheckpoint", "monitor": "val/mae", "mode": "min"}
        last = {"_target_": "hpfilter_train.training.LastCheckpoint"}
        result["callbacks"] = _with_defaults(
            result["callbacks"] or {}, {"best_checkpoint": best, "last_checkpoint": last}
        )
    return result


def _with_defaults(section: Mapping[str, Any], defaults: Mapping[str, object]) -> dict[str, Any]:
    return {**section, **{key: value for key, value in defaults.items() if key not in section}}
