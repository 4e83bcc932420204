"""Runs a kernel on the device of its tensors, or on the CPU where that device cannot."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from hpfilter_train.solver import native

Outputs = TypeVar("Outputs")

WITHOUT_FLOAT64 = ("mps",)
_TOOLKIT_TOO_NEW = "their toolkit is newer than the driver"
_CUDA_ERRORS = {
    "cudaErrorInsufficientDriver": _TOOLKIT_TOO_NEW,
    "cudaErrorCallRequiresNewerDriver": _TOOLKIT_TOO_NEW,
    "cudaErrorUnsupportedPtxVersion": _TOOLKIT_TOO_NEW,
    "cudaErrorNoKernelImageForDevice": "they hold no code for this GPU",
}


def widest(device: torch.device) -> torch.dtype:
    """The most precise dtype of a device. Apple's GPUs have no float64."""
    return torch.float32 if device.type in WITHOUT_FLOAT64 else torch.float64


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` on `device`, in float32 if that has no float64."""
    if tensor.dtype == torch.float64:
        tensor = tensor.to(widest(device))
    return tensor.to(device)


def nan_median(values: Tensor) -> Tensor:
    """The lower median along the second axis, without the NaNs. That axis is kept."""
    if values.is_cpu:
        return values.nanmedian(1, keepdim=True).values
    # On CUDA, torch's own medians raise under `use_deterministic_algorithms`. Sorting puts the NaNs last.
    middle = ((~values.isnan()).sum(1, keepdim=True) - 1).clamp_min(0) // 2
    return values.sort(1).values.gather(1, middle)


def driver_obstacle() -> str | None:
    """Why torch cannot start the GPUs that it counts, and what would let it. None if it can, or counts none."""
    if torch.cuda.device_count() == 0:
        return None
    try:
        torch.cuda.init()
    except RuntimeError as error:
        reason = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        return (
            f"torch, built for CUDA {torch.version.cuda}, cannot start the GPU: {reason}. Update the NVIDIA driver, or "
            "install a torch built for a CUDA no newer than the one that nvidia-smi shows."
        )
    return None


def describe(device: torch.device) -> str:
    """The device, and the kernels that solve its tensors."""
    on_cpu = f"the solver's {native.vector_path()} kernels"
    if device.type == "cpu":
        return f"cpu, with {on_cpu}"
    name = f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)
    return f"{name}, with {on_cpu} on the CPU" if obstacle(device) else f"{name}, with the solver's CUDA kernels"


@cache
def obstacle(device: torch.device) -> str | None:
    """Why the kernels cannot run on an accelerator, and what would let them. None if they can."""
    if device.type != "cuda" or torch.version.hip:
        return "Kernels exist only for the CPU and NVIDIA's GPUs."
    if not native.cuda_architectures():
        return f"This build has no CUDA kernels: {native.cuda_build()}. {_remedy(device)}"
    error = native.cuda_error(device.index or 0)
    if error is None:
        return None
    cause = _CUDA_ERRORS.get(error, "CUDA cannot load them")
    return f"The kernels ({native.cuda_build()}) cannot run: {cause} ({error}). {_remedy(device)}"


def _remedy(device: torch.device) -> str:
    # torch runs on this GPU and driver, so its toolkit suits both.
    major, minor = torch.cuda.get_device_capability(device)
    return (
        f"Put the nvcc of CUDA {torch.version.cuda}, which torch uses, first on PATH, and in the checkout run "
        f"`HPFILTER_CUDA=ON CUDAARCHS={major}{minor} {native.REINSTALL}`."
    )


@cache
def _warn_once(device: torch.device) -> None:
    message = f"The solver copies its tensors from {device} to the CPU and back. {obstacle(device)}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def on_accelerator(kernel: Callable[..., Outputs]) -> Callable[..., Outputs]:
    def call(first: Tensor, *others: object) -> Outputs:
        device = first.device
        if obstacle(device) is None:
            return kernel(first, *others)
        _warn_once(device)
        outputs = kernel(*tree_map_only(Tensor, Tensor.cpu, (first, *others)))
        return tree_map_only(Tensor, lambda tensor: moved(tensor, device), outputs)

    return call
