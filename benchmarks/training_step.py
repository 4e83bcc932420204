"""Where the time of a training step goes: `python -m benchmarks.training_step [Hydra overrides]`."""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from hydra import compose, initialize_config_dir
from lightning.pytorch import Trainer

from benchmarks.timing import header, machine, row
from hpfilter_train.building import build
from hpfilter_train.cli import configuration
from hpfilter_train.models import reconstructor
from hpfilter_train.solver import native
from hpfilter_train.training import ReconstructionData, ReconstructionModule

STEPS = 300
HOOKS = ("on_train_batch_start", "on_before_backward", "on_before_optimizer_step")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    overrides = parser.parse_args().overrides
    with initialize_config_dir(str(configuration.CONFIGS), version_base="1.3"):
        config = configuration.plain_config(
            compose("train", [*overrides, "name=benchmark", f"data.steps_per_epoch={STEPS}"])
        )
    data = ReconstructionData.from_config(config)
    module = ReconstructionModule.from_config(config, data.profile)
    guards = [build(name, section) for name, section in config["callbacks"].items() if "checkpoint" not in name]
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "limit_val_batches": 0}
    trainer = Trainer(**config["trainer"] | quiet | {"max_epochs": 1, "accelerator": "cpu"}, callbacks=guards)
    spent: dict[str, float] = Counter()  # type: ignore[assignment]

    def watch(owner: Any, name: str, part: str) -> None:
        function: Callable[..., Any] = getattr(owner, name)

        def timed(*args: Any, **options: Any) -> Any:
            start = time.perf_counter()
            try:
                return function(*args, **options)
            finally:
                spent[part] += time.perf_counter() - start

        setattr(owner, name, timed)

    watch(data.task.windows, "draw", "data loading and masking")
    watch(reconstructor, "describe", "features")
    watch(module.network.encoder, "forward", "encoder")
    watch(module.network.head, "forward", "head")
    watch(module, "backward", "backward")
    watch(native, "run", "(solver kernels, within those)")
    for guard in guards:
        for hook in HOOKS:
            watch(guard, hook, "both guards")
    watch(trainer.fit_loop.epoch_loop, "run", "whole step")
    trainer.fit(module, datamodule=data)
    print(machine())
    header(" ".join(overrides) or "experiment=sentinel2", "ms", "Share")
    for part, total in spent.items():
        row(part, 1000 * total / STEPS, f"{total / spent['whole step']:.1%}")


if __name__ == "__main__":
    main()
