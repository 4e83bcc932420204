import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from hpfilter_train import fill, load_model
from hpfilter_train.models import export
from hpfilter_train.solver import native
from tests.helpers import ROOT, SYNTHETIC, hpfilter, refused, station, train

pytestmark = pytest.mark.usefixtures("without_plots")


def tensors(frame, dtype):
    days = (frame["time"].to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    values, sun = (torch.tensor(frame[names].to_numpy()[None], dtype=dtype) for names in (["temp", "rh"], ["sun"]))
    return values, torch.tensor(days[None]), sun


def files_that_name_this_machine(archive):
    folders = [str(folder).encode() for folder in (ROOT, Path(torch.__file__).parent, archive.parent)]
    with zipfile.ZipFile(archive) as files:
        return [name for name in files.namelist() if any(folder in files.read(name) for folder in folders)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_export_fills_like_the_model_in_the_data_s_units(station_run, tmp_path, dtype, capsys):
    assert hpfilter("export", station_run, tmp_path / "model.pt2", "--dtype", dtype) == 0
    assert "cannot hold the blend" in capsys.readouterr().out
    assert not files_that_name_this_machine(tmp_path / "model.pt2")
    about = {export.ABOUT: ""}
    program = torch.export.load(tmp_path / "model.pt2", extra_files=about).module()
    assert json.loads(about[export.ABOUT])["torch"] == torch.__version__
    for rows in (20, 333):
        frame = station(rows, seed=rows)
        filled = program(*tensors(frame, getattr(torch, dtype)))
        assert filled.dtype == getattr(torch, dtype)
        alone = fill(frame, station_run, network_only=True)
        np.testing.assert_allclose(filled[0], alone[["temp", "rh"]], atol=2e-3)
    values, times, sun = tensors(frame, getattr(torch, dtype))
    for message, arguments in {
        "a step of 1 hour": (values, times * 86400, sun),
        "step of 1 hour": (values, times / 6, sun),
        "on temp from": (values + torch.tensor([273.15, 0], dtype=values.dtype), times, sun),
        "on sun from": (values, times, sun / 1000),
    }.items():
        with pytest.raises(RuntimeError, match=message):
            program(*arguments)


def test_a_transformer_exports(tmp_path):
    assert train(tmp_path / "run", *SYNTHETIC, "encoder=transformer", "head=series") == 0
    assert hpfilter("export", tmp_path / "run", tmp_path / "model.pt2") == 0


def test_an_encoder_of_the_user_s_exports_with_its_windows(tmp_path):
    own = ["encoder._target_=tests.training.parts.ExactWindow", "data.window=24"]
    assert train(tmp_path / "run", *SYNTHETIC, *own) == 0
    assert hpfilter("export", tmp_path / "run", tmp_path / "model.pt2", "--trust", "tests") == 0


def test_a_model_that_cannot_be_exported_is_refused(tmp_path, capsys):
    assert train(tmp_path / "run", *SYNTHETIC, "encoder=gru") == 0
    assert "GRUEncoder cannot be exported" in refused(capsys, "export", tmp_path / "run", tmp_path / "model.pt2")
    assert not (tmp_path / "model.pt2").exists()


def test_an_export_that_drifts_on_a_later_call_is_not_kept(station_run, tmp_path, capsys, monkeypatch):
    calls, forward = [], export.Standalone.forward

    def drifting(self, values, times, covariates):
        calls.append(1)
        return forward(self, values, times, covariates) + (len(calls) > 15)

    monkeypatch.setattr(export.Standalone, "forward", drifting)
    assert "differs from the original" in refused(capsys, "export", station_run, tmp_path / "model.pt2")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(shutil.which("cmake") is None, reason="needs cmake")
def test_the_cpp_example_matches_python_and_refuses_another_libtorch(station_run, tmp_path):
    package, build = tmp_path / "model.pt2", tmp_path / "build"
    assert hpfilter("export", station_run, package, "--compile", "--dtype", "float64") == 0
    assert not files_that_name_this_machine(package)
    settings = [f"-DCMAKE_PREFIX_PATH={torch.utils.cmake_prefix_path}", f"-DHPFILTER_LIBRARY={native.library_path()}"]
    subprocess.run(["cmake", "-S", ROOT / "examples" / "cpp", "-B", build, *settings], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    inputs = tensors(station(150, seed=3), torch.float64)
    rows = torch.cat([inputs[1][0, :, None], inputs[0][0], inputs[2][0]], 1).tolist()
    text = "\n".join(" ".join(map(repr, row)) for row in rows)

    done = subprocess.run([build / "fill", package], input=text, capture_output=True, text=True, env={})
    assert done.returncode == 0, done.stderr
    expected = export.Standalone(load_model(station_run), torch.float64, False)(*inputs)[0]
    np.testing.assert_allclose(np.loadtxt(done.stdout.splitlines()), expected, rtol=0, atol=1e-9)
    in_kelvin = "\n".join(" ".join(map(repr, [time, temp + 273.15, *others])) for time, temp, *others in rows)
    done = subprocess.run([build / "fill", package], input=in_kelvin, capture_output=True, text=True)
    assert done.returncode == 1
    assert "The model was trained on temp from" in done.stderr
    if shutil.which("ldd"):
        linked = subprocess.run(["ldd", build / "fill"], capture_output=True, text=True).stdout
        assert not [line for line in linked.splitlines() if "python" in line.split()[0]]

    with zipfile.ZipFile(package) as source, zipfile.ZipFile(tmp_path / "other.pt2", "w") as other:
        for name in source.namelist():
            content = source.read(name)
            other.writestr(
                name, content.replace(torch.__version__.encode(), b"2.3.1") if "metadata" in name else content
            )
    done = subprocess.run([build / "fill", tmp_path / "other.pt2"], input=text, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"torch 2.3.1, but this is LibTorch {torch.__version__.partition('+')[0]}" in done.stderr
