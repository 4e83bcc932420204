"""What happens on a machine with GPUs. torch's view of them is replaced."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_dir
from torch.testing import assert_close

from hpfilter_train import fill, load_model
from hpfilter_train.filling import objects
from hpfilter_train.methods.whittaker import Whittaker
from hpfilter_train.models import DirectHead
from hpfilter_train.solver import devices, native
from hpfilter_train.training.hardware import with_usable_devices
from hpfilter_train.training.parts import CONFIGS
from tests import helpers
from tests.gpu.stand_in import DEVICE, StandIn
from tests.helpers import SYNTHETIC, cube, hpfilter, refused, train

STORED = Path(__file__).parents[1] / "version1" / "models"
TOO_OLD = "The NVIDIA driver on your system is too old (found version 12020). Please update your GPU driver."


@pytest.fixture
def old_driver(monkeypatch):
    """torch counts a GPU unless it is hidden, but cannot start it."""

    def start():
        raise RuntimeError(TOO_OLD)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(os.environ["CUDA_VISIBLE_DEVICES"]))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: torch.cuda.device_count() > 0)
    monkeypatch.setattr(torch.cuda, "_lazy_init", start)


def test_info_names_an_old_driver_and_the_remedy(old_driver, capsys):
    assert hpfilter("info") == 0
    assert "too old (found version 12020). Update the NVIDIA driver" in capsys.readouterr().out


def test_with_an_old_driver_a_run_takes_the_cpu_and_says_so(old_driver, tmp_path, capsys):
    with pytest.warns(RuntimeWarning, match="Training on the CPU.*too old.*Update") as caught:
        assert train(tmp_path, *SYNTHETIC, "trainer=default") == 0
    assert sum("too old" in str(warning.message) for warning in caught) == 1
    assert f"Device: cpu, with the solver's {native.vector_path()} kernels." in capsys.readouterr().out


def test_with_an_old_driver_a_run_that_asks_for_a_gpu_is_refused(old_driver, tmp_path, capsys):
    assert train(tmp_path, *SYNTHETIC, "trainer=gpu") == 1
    assert "too old" in capsys.readouterr().err


@pytest.mark.parametrize(("problem", "said"), [(None, "the solver's CUDA kernels"), ("No.", "kernels on the CPU")])
def test_a_gpu_is_described_with_the_kernels_that_serve_it(monkeypatch, problem, said):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "H100")
    monkeypatch.setattr(devices, "obstacle", lambda _: problem)
    text = devices.describe(torch.device("cuda", 1))
    assert text.startswith("cuda:1 (H100), with")
    assert text.endswith(said)


@pytest.mark.parametrize(
    ("accelerator", "wanted", "expected"),
    [("auto", 1, [1, [1], [2], [3], [0]]), ("gpu", 2, [2, [2, 3], [0, 1], [2, 3], [0, 1]]), ("cpu", 1, [1] * 5)],
)
def test_jobs_side_by_side_take_the_gpus_in_turn(monkeypatch, accelerator, wanted, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    trainer = {"accelerator": accelerator, "devices": wanted}
    assert [with_usable_devices(trainer, slot)["devices"] for slot in range(5)] == expected


def test_joblib_gives_each_job_its_slot(monkeypatch, tmp_path):
    slots = []
    monkeypatch.setattr("hpfilter_train.training.run.train", lambda *_, slot, **__: slots.append(slot))
    sweep = [f"hydra.sweep.dir={tmp_path}", "seed=0,1,2", "hydra/launcher=joblib", "hydra.launcher.n_jobs=1"]
    assert helpers.training.main(["-m", *SYNTHETIC, *sweep]) == 0
    assert slots == [0, 1, 2]


def test_the_slurm_launcher_asks_for_the_trainers_gpus_and_a_day():
    with initialize_config_dir(str(CONFIGS), version_base="1.3"):
        launcher = compose("train", ["hydra/launcher=slurm", "trainer=ddp"], return_hydra_config=True).hydra.launcher
    assert (launcher._target_.split(".")[-1], launcher.gpus_per_node, launcher.timeout_min) == (
        "SlurmLauncher",
        2,
        1440,
    )


def test_the_probe_leaves_the_current_gpu_as_it_was(monkeypatch):
    current = [3]

    def make_current(index):
        current.append(index)
        return current[-2]

    library = native.library()
    monkeypatch.setattr(torch.cuda, "_exchange_device", make_current)
    monkeypatch.setattr(torch.cuda, "_maybe_exchange_device", make_current)
    monkeypatch.setattr(library, "hpf_cuda_probe", current.append, raising=False)
    assert native.cuda_error(1) is None
    assert current[-1] == 3


def test_the_median_of_an_accelerator_is_torchs_without_its_op():
    class Deterministic(StandIn):
        def __torch_dispatch__(self, func, *others, **options):
            assert "median" not in str(func)
            return super().__torch_dispatch__(func, *others, **options)

    torch.manual_seed(0)
    values = torch.randn(20, 8, 3).masked_fill(torch.rand(20, 8, 3) < 0.5, torch.nan)
    values[0] = torch.nan
    with Deterministic():
        found = devices.nan_median(values.to(DEVICE)).cpu()
    assert_close(found, values.nanmedian(1, keepdim=True).values, equal_nan=True, rtol=0, atol=0)


def run_out_of_memory(*_):
    raise torch.OutOfMemoryError("CUDA out of memory.")


def test_training_on_a_full_gpu_names_the_batch_size(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(DirectHead, "forward", run_out_of_memory)
    assert train(tmp_path, *SYNTHETIC, "head=none") == 1
    assert "The GPU ran out of memory. Lower data.batch_size" in capsys.readouterr().err


def test_filling_a_cube_on_a_full_gpu_does_not_blame_the_disk(monkeypatch, tmp_path, capsys):
    cube().drop_vars("SCL").to_netcdf(tmp_path / "in.nc")
    monkeypatch.setattr(Whittaker, "predict", run_out_of_memory)
    error = refused(capsys, "fill", tmp_path / "in.nc", tmp_path / "out.nc", "--alpha", 10)
    assert "The GPU ran out of memory" in error


def test_the_default_fill_says_that_it_stays_on_the_cpu(monkeypatch):
    monkeypatch.setattr(objects, "usable_device", torch.device)
    with pytest.warns(RuntimeWarning, match="cannot use device='cuda', and runs on the CPU"):
        assert fill(np.array([1.0, np.nan, 3.0]), device="cuda").tolist() == pytest.approx([1, 2, 3])


def test_a_loaded_model_goes_to_the_device_of_the_call_and_else_stays(monkeypatch):
    monkeypatch.setattr(objects, "usable_device", torch.device)
    model = load_model(STORED / "conv-seasonal.ckpt")
    moved = objects.as_model(model, "meta", ())
    assert {weight.device for weight in moved.network.parameters()} == {moved.device} == {DEVICE}
    assert {weight.device.type for weight in model.network.parameters()} == {model.device.type} == {"cpu"}
    assert objects.as_model(moved, None, ()) is moved
