"""Print versions, the vector path in use and the CUDA architectures built."""

import argparse
import platform
from importlib import metadata

from hpfilter_train.errors import InputError

_PACKAGES = ("hpfilter-train", "torch", "numpy", "lightning", "hydra-core", "wandb", "pandas", "xarray")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(args: argparse.Namespace) -> None:
    import torch

    from hpfilter_train.solver import native

    print(f"Python: {platform.python_version()} on {platform.system()} {platform.machine()}")
    for name in _PACKAGES:
        print(f"{name}: {next((found.version for found in metadata.distributions(name=name)), 'not installed')}")
    try:
        print(f"Native library: {native.library_path()}")
        print(f"Vector path: {native.vector_path()}, on {torch.get_num_threads()} threads")
    except (ImportError, OSError) as error:
        raise InputError(str(error)) from error
    print(f"CUDA architectures: {', '.join(native.cuda_architectures()) or 'none; nvcc was not found at build time'}")
    print(f"GPUs: {', '.join(map(torch.cuda.get_device_name, range(torch.cuda.device_count()))) or 'none'}")
