"""Print versions, the vector path in use, and whether the solver can use each GPU."""

import argparse
import platform
from importlib import metadata

from hpfilter_train.errors import InputError

_PACKAGES = ("hpfilter-train", "torch", "numpy", "lightning", "hydra-core", "wandb", "pandas", "xarray")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def run(args: argparse.Namespace) -> None:
    import torch

    from hpfilter_train.solver import devices, native

    print(f"Python: {platform.python_version()} on {platform.system()} {platform.machine()}")
    for name in _PACKAGES:
        print(f"{name}: {_version(name)}")
    try:
        print(f"Native library: {native.library_path()}")
        print(f"Vector path: {native.vector_path()}, on {torch.get_num_threads()} threads")
    except (ImportError, OSError) as error:
        raise InputError(str(error)) from error
    architectures = ", ".join(native.cuda_architectures()) or "none"
    print(f"CUDA architectures: {architectures} ({native.cuda_build()})")
    if problem := devices.driver_obstacle():
        print(f"GPUs: none that torch can use, so everything runs on the CPU. {problem}")
        return
    if torch.cuda.device_count() == 0:
        print("GPUs: none that torch can use")
    for index in range(torch.cuda.device_count()):
        obstacle = devices.obstacle(torch.device("cuda", index))
        print(f"GPU {index}: {torch.cuda.get_device_name(index)}. {obstacle or 'The kernels load on it.'}")
