"""Loads the native library and calls it. The numbers and the layout here mirror csrc/api.h."""

import ctypes
import os
import struct
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

import torch  # before the library loads, so that the two share one OpenMP pool
from torch import Tensor

ABI = 1
REVISION = 2
MAX_ORDER = 6
MAX_PENALTIES = 6
# HpfTask and HpfFlag.
SOLVE, GRADIENTS, SCORE, VARIANCE, BANDED, ONE_SIDED, ONE_SIDED_GRADIENTS = range(7)
COUPLED_SOLVE, COUPLED_GRADIENTS, COUPLED_POSTERIOR = range(3)
COUPLED_GROUP = 8
BAD_VALUE, UNEVEN, BAD_PIVOT, NO_MEMORY = 1, 2, 4, 8

REINSTALL = "pip install --force-reinstall --no-deps --no-cache-dir ."
_NAME = "libhpfilter_native"
# Each with the function that sizes its workspace.
_CUDA_LAUNCHERS = {"hpf_run_cuda": "hpf_cuda_workspace_bytes", "hpf_coupled_cuda": "hpf_coupled_cuda_workspace_bytes"}

# HpfProblem holds only 64-bit fields: its settings, the orders, six arrays, and two arrays for each penalty.
_SETTINGS = 9
_NO_ARRAY = (0, 0, 0, 0, 0)
_PROBLEM = struct.Struct(f"{_SETTINGS + MAX_PENALTIES + len(_NO_ARRAY) * (6 + 2 * MAX_PENALTIES)}q")


def library_path() -> Path:
    if chosen := os.environ.get("HPFILTER_LIBRARY"):
        return Path(chosen)
    for path in Path(__file__).parent.glob(f"{_NAME}.*"):
        return path
    # A checkout shadows the installed package, which is where the library is.
    for distribution in metadata.distributions(name="hpfilter-train"):
        for file in distribution.files or ():
            if file.stem == _NAME:
                return Path(str(file.locate()))
    raise ImportError(f"The native library of hpfilter-train is not built. In the checkout, run `{REINSTALL}`.")


def _exports(loaded: ctypes.CDLL, function: str) -> bool:
    try:
        loaded[function]
    except AttributeError:
        return False
    return True


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(library_path()))
    if loaded.hpf_abi() != ABI or not _exports(loaded, "hpf_revision") or loaded.hpf_revision() < REVISION:
        raise ImportError(f"{library_path()} comes from another version. In the checkout, run `{REINSTALL}`.")
    loaded.hpf_vector_path.restype = ctypes.c_char_p
    loaded.hpf_cuda_build.restype = ctypes.c_char_p
    if _exports(loaded, "hpf_run_cuda"):
        pointer = ctypes.c_void_p
        loaded.hpf_cuda_architectures.restype = ctypes.c_char_p
        loaded.hpf_cuda_probe.restype = ctypes.c_char_p
        for launcher, workspace_bytes in _CUDA_LAUNCHERS.items():
            getattr(loaded, workspace_bytes).restype = ctypes.c_int64
            getattr(loaded, launcher).restype = ctypes.c_char_p
            getattr(loaded, launcher).argtypes = (pointer, pointer, pointer, ctypes.c_int, pointer)
    return loaded


def vector_path() -> str:
    return library().hpf_vector_path().decode()


def cuda_build() -> str:
    """What the build made of CUDA: the toolkit and the kinds of code, or why there are no kernels."""
    return library().hpf_cuda_build().decode(errors="replace")


@cache
def cuda_architectures() -> tuple[str, ...]:
    if not _exports(library(), "hpf_run_cuda"):
        return ()
    return tuple(f"sm_{int(number) // 10}" for number in library().hpf_cuda_architectures().split(b","))


def cuda_error(index: int) -> str | None:
    """CUDA's name for the error that loading the kernels on a GPU gives, if it gives one."""
    # The probe makes the GPU current, and this undoes that.
    with torch.cuda.device(index):
        error = library().hpf_cuda_probe(index)
    return None if error is None else error.decode()


def _array_fields(tensor: Tensor | None) -> tuple[int, ...]:
    """An HpfArray, in which an axis of size 1 has the stride 0."""
    if tensor is None:
        return _NO_ARRAY
    is_double = tensor.dtype is torch.float64
    if not is_double and tensor.dtype is not torch.float32:
        raise TypeError(f"The kernels take float32 and float64, not {tensor.dtype}. Convert the tensor first.")
    series, steps, channels = tensor.shape
    series_stride, step_stride, channel_stride = tensor.stride()
    return (
        tensor.data_ptr(),
        is_double,
        series_stride if series > 1 else 0,
        step_stride if steps > 1 else 0,
        channel_stride if channels > 1 else 0,
    )


def run(
    task: int,
    y: Tensor,
    weights: Tensor,
    *,
    out: Tensor | None,
    rhs: Tensor | None = None,
    times: Tensor | None = None,
    extra: Tensor | None = None,
    alphas: Sequence[Tensor] = (),
    rows: Sequence[Tensor | None] = (),
    orders: Sequence[int] = (),
    grouped: bool = False,
    check: bool = False,
    step_ratio: int = 0,
) -> int:
    """Run a task on 3-D tensors whose size-1 axes are shared. Returns its flags; on a GPU only if `check`."""
    if y.numel() == 0:
        return 0
    bandwidth = weights.shape[2] - 1 if task == BANDED else max(orders)
    fields = [task, *y.shape, grouped, check, step_ratio, bandwidth, len(orders), *orders]
    fields += (0,) * (MAX_PENALTIES - len(orders))
    for tensor in (y, rhs, weights, times, out, extra):
        fields += _array_fields(tensor)
    for tensors in (alphas, rows):
        for tensor in tensors:
            fields += _array_fields(tensor)
        fields += _NO_ARRAY * (MAX_PENALTIES - len(tensors))
    problem = _PROBLEM.pack(*fields)
    if y.is_cuda:
        return _run_cuda("hpf_run_cuda", problem, y.device, check)
    # On each call, since a forked DataLoader worker must stay on one thread.
    flags = library().hpf_run_cpu(problem, torch.get_num_threads())
    if flags & NO_MEMORY:
        raise MemoryError(f"No memory is left to solve series of {y.shape[1]} steps. Use fewer threads or cut them.")
    return flags


def run_coupled(
    task: int,
    y: Tensor,
    weights: Tensor,
    alpha: Tensor,
    filters: Tensor,
    lengths: Tensor | None,
    *,
    out: Tensor | None,
    rhs: Tensor | None = None,
    kept: Tensor | None = None,
    extra: Tensor | None = None,
    dalpha: Tensor | None = None,
    dfilters: Tensor | None = None,
    check: bool = False,
) -> int:
    """Run a task of the coupled smoother, like `run`."""
    if y.numel() == 0:
        return 0
    series, steps, channels = y.shape
    draws = rhs.shape[1] // steps if task == COUPLED_POSTERIOR and rhs is not None else 0
    lengths = None if lengths is None else lengths.long().expand(series, 1, 1).contiguous()
    fields = [task, series, steps, channels, filters.shape[1] // channels - 1, draws]
    fields += (0 if tensor is None else tensor.data_ptr() for tensor in (lengths, kept))
    for tensor in (y, rhs, weights, alpha, filters, out, extra, dalpha, dfilters):
        fields += _array_fields(tensor)
    problem = struct.pack(f"{len(fields)}q", *fields)
    if y.is_cuda:
        return _run_cuda("hpf_coupled_cuda", problem, y.device, check)
    flags = library().hpf_coupled_cpu(problem, torch.get_num_threads())
    if flags & NO_MEMORY:
        raise MemoryError(f"No memory is left to couple {channels} channels over {steps} steps. Use fewer of either.")
    return flags


def _run_cuda(launcher: str, problem: bytes, device: torch.device, check: bool) -> int:
    launch, workspace_bytes = getattr(library(), launcher), getattr(library(), _CUDA_LAUNCHERS[launcher])
    with torch.cuda.device(device):
        # torch's allocator reuses these only in stream order, so they may be dropped before the kernel ends.
        workspace = torch.empty(workspace_bytes(problem), dtype=torch.uint8, device=device)
        flags = torch.zeros((), dtype=torch.int32, device=device) if check else None
        stream = torch.cuda.current_stream(device).cuda_stream
        address = None if flags is None else flags.data_ptr()
        error = launch(problem, workspace.data_ptr(), address, device.index, stream)
    if error:
        raise RuntimeError(
            f"The banded solver failed to launch on {device}: {error.decode()}. It was built for "
            f"{', '.join(cuda_architectures())}; rebuild it on this machine with `{REINSTALL}`, or set "
            "CUDA_LAUNCH_BLOCKING=1 to see whether an earlier kernel is at fault."
        )
    return 0 if flags is None else int(flags)
