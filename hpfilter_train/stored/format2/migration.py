"""Turns a checkpoint whose network corrects the blend into one of the network alone, with the correction beside it."""

from typing import Any

_PREFIX = "network.correction."


def set_the_correction_apart(checkpoint: dict[str, Any]) -> dict[str, Any]:
    profile, calibration = dict(checkpoint["profile"]), dict(checkpoint.get("calibration", {}))
    weights = checkpoint["state_dict"]
    correction = {
        "members": profile.pop("members"),
        "weights": {name.removeprefix(_PREFIX): weights[name] for name in weights if name.startswith(_PREFIX)},
        "shrinkage": calibration.pop("correction", None),
    }
    # The encoder also took three features of the blend for each channel, and a flag. Without the blend they are 0.
    profile["blank_features"] = 3 * len(profile["channels"]) + 1
    if errors := calibration.get("validation_errors"):
        calibration["validation_errors"] = {
            "stacked": errors["model"],
            "network": errors["alone"],
            "blend": errors["blend"],
        }
    alone = {name: weight for name, weight in weights.items() if not name.startswith(_PREFIX)}
    return checkpoint | {"profile": profile, "calibration": calibration, "state_dict": alone, "correction": correction}
