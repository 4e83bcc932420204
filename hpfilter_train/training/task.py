"""The data of a run: read, split and normalised as its config says."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from hpfilter_train.building import build, require_choice, require_count
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.sampling import WindowSampler
from hpfilter_train.data.splits import Holdout, Split

# The keys under `data` that say how to train. The others go to its `_target_`.
_TRAINING_KEYS = ("normalize", "split", "window", "batch_size", "steps_per_epoch", "validation_cells")


@dataclass(frozen=True)
class Task:
    profile: Profile
    sampler: WindowSampler
    validation: Holdout
    test: Holdout
    split: Split  # in the data's own units

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Task:
        data = config["data"]
        # The cheap checks come first, since reading may take long.
        require_count("seed", config["seed"], 0)
        require_choice("data.normalize", data["normalize"], ("standard", "none"))
        for key, minimum in (("window", 4), ("batch_size", 1), ("steps_per_epoch", 1), ("validation_cells", 1)):
            require_count(f"data.{key}", data[key], minimum)
        masking, divide = build("masking", config["masking"]), build("data.split", data["split"])
        split = divide(build("data", {key: value for key, value in data.items() if key not in _TRAINING_KEYS}))
        profile = Profile.fit(split.train, data["window"], data["normalize"] == "standard")
        sampler = WindowSampler(profile.prepare(split.train), masking, data["window"], data["batch_size"])
        return cls(
            profile, sampler, profile.prepare_holdout(split.validation), profile.prepare_holdout(split.test), split
        )
