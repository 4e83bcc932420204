"""Devices on which the kernels cannot run."""

import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse.linalg
import torch
from torch.testing import assert_close

from hpfilter_train import load_model
from hpfilter_train.models.reconstructor import example_batch
from hpfilter_train.solver import (
    BandedLinearSolver,
    devices,
    native,
    one_sided_smooth,
    reweighted_smooth,
    select_alpha,
    sparse,
    whittaker_posterior,
)
from tests.gpu.stand_in import DEVICE, StandIn

STORED = Path(__file__).parents[1] / "version1" / "models"


@pytest.fixture(autouse=True)
def _forget_devices():
    yield
    devices.obstacle.cache_clear()
    devices._warn_once.cache_clear()


@pytest.fixture
def no_float64(monkeypatch):
    monkeypatch.setattr(devices, "WITHOUT_FLOAT64", (DEVICE.type,))
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # which the meta device lacks
    with StandIn(), pytest.warns(RuntimeWarning, match="to the CPU and back") as caught:
        yield
    assert sum("to the CPU and back" in str(warning.message) for warning in caught) == 1


def test_the_solver_works_without_float64(no_float64):
    def results(y):
        y = y.clone().requires_grad_()
        alpha = select_alpha(y)
        posterior = whittaker_posterior(y, torch.tensor(3.0, dtype=torch.float64))
        identity = torch.eye(30, device=y.device)
        banded = BandedLinearSolver.apply(2.0, identity, torch.ones_like(y), y[..., None])
        found = [alpha, *posterior, banded, one_sided_smooth(y, 5.0, order=3), reweighted_smooth(y).fit]
        found += torch.autograd.grad(sum(part.sum() for part in (posterior.mean, *found[-3:])), y)
        assert {part.device for part in found} == {y.device}
        return [part.detach().cpu().float() for part in found]

    torch.manual_seed(0)
    y = (torch.arange(30) / 3).sin() + 0.1 * torch.randn(2, 30)
    assert_close(results(y.to(DEVICE)), results(y), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("head", ["seasonal", "variational"])
def test_heads_train_without_float64(no_float64, head):
    def results(device):
        model = load_model(STORED / f"conv-{head}.ckpt")
        network = model.network.train().requires_grad_().to(device)
        batch = example_batch(model.profile, 2, 20)
        batch |= {"hidden": torch.zeros_like(batch["observed"]), "target": batch["values"]}
        batch = {key: part if key == "lengths" else devices.moved(part, device) for key, part in batch.items()}
        torch.manual_seed(0)
        fit = network(batch)
        loss = fit.values.square().mean() if fit.loss is None else fit.loss
        gradients = torch.autograd.grad(loss, list(network.head.parameters()))
        return [part.detach().cpu() for part in (fit.values, *gradients)]

    assert_close(results(DEVICE), results(torch.device("cpu")), rtol=1e-2, atol=1e-3)


class OnSecondGpu(torch.Tensor):
    """Says that it is on cuda:1, which is all that the choice of a library or a fallback looks at."""

    device = torch.device("cuda", 1)
    is_cuda = True

    def cpu(self):
        return self.as_subclass(torch.Tensor)


@pytest.mark.parametrize(
    ("architectures", "error", "cause"),
    [
        ((), None, "no CUDA kernels: the report"),
        (("sm_75",), "cudaErrorInsufficientDriver", "newer than the driver"),
        (("sm_75",), "cudaErrorUnsupportedPtxVersion", "newer than the driver"),
        (("sm_75",), "cudaErrorNoKernelImageForDevice", "no code for this GPU"),
    ],
)
def test_kernels_that_cannot_run_give_way_to_the_cpu_with_one_warning(monkeypatch, architectures, error, cause):
    moves = []
    monkeypatch.setattr(native, "cuda_architectures", lambda: architectures)
    monkeypatch.setattr(native, "cuda_build", lambda: "the report")
    monkeypatch.setattr(native, "cuda_error", {1: error}.get)
    monkeypatch.setattr(torch.version, "cuda", "12.6")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 0))
    monkeypatch.setattr(devices, "moved", lambda tensor, device: moves.append(str(device)) or tensor)
    call = devices.on_accelerator(torch.neg)
    y = torch.ones(2).as_subclass(OnSecondGpu)
    with pytest.warns(RuntimeWarning, match=f"{cause}.*nvcc of CUDA 12.6.*CUDAARCHS=70 pip install") as caught:
        results = [call(y).tolist(), call(y).tolist()]
    assert (results, moves, len(caught)) == ([[-1, -1]] * 2, ["cuda:1"] * 2, 1)


@pytest.mark.skipif(torch.cuda.is_available() or not native.cuda_architectures(), reason="needs kernels, and no GPU")
def test_the_real_library_says_that_its_kernels_cannot_run_here():
    assert native.library().hpf_cuda_probe(0).startswith(b"cudaError")


@pytest.mark.parametrize("has_cupy", [False, True])
def test_a_sparse_solve_on_a_second_gpu_makes_it_current_or_does_without_cupy(monkeypatch, has_cupy):
    current, used = [0], []

    @contextmanager
    def make_current(index):
        current.append(index)
        yield
        current.pop()

    def from_dlpack(tensor):
        used.append(current[-1])
        return np.from_dlpack(tensor.cpu())

    cupy = SimpleNamespace(from_dlpack=from_dlpack, cuda=SimpleNamespace(Device=make_current))
    twins = {"cupy": cupy, "cupyx.scipy.sparse": scipy.sparse, "cupyx.scipy.sparse.linalg": scipy.sparse.linalg}
    for name, module in twins.items():
        monkeypatch.setitem(sys.modules, name, module if has_cupy else None)
    monkeypatch.setattr(sparse, "find_spec", sys.modules.get)
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, _: tensor.cpu())
    diagonal = torch.arange(2)
    x = sparse.solve_entries(torch.tensor([2.0, 4.0]).as_subclass(OnSecondGpu), diagonal, diagonal, torch.ones(2))
    assert x.tolist() == [0.5, 0.25]
    assert set(used) == ({1} if has_cupy else set())
