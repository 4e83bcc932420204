"""Whole runs and exports of format 2, written by commit 0a3442c. The stored files never change.

`*_blend` runs correct the blend, and `*_alone` runs had data.blend_rounds=0. Each `.npz` holds what that commit gave
for `TO_FILL`. Only the folders in the exports' stack traces were taken out afterwards.
"""

import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from tests.helpers import hpfilter, read_json, train, training
from tests.version2.inputs import CHANNELS, FLAGS, STORED, TO_FILL, TRAINED_ON, cells, export_arguments

ALONE = ["table_alone", "cube_alone"]
WITH_BLEND = ["table_blend", "cube_blend"]
RUNS = ALONE + WITH_BLEND
DATA = {
    "table": ["experiment=sensors", "data.covariates=sun"],
    "cube": ["experiment=satellite", "data.quality=SCL", "data.clear=[4,5]"],
}


def kind_of(run):
    return run.partition("_")[0]


def pinned(run):
    return np.load(STORED / f"{run}.npz")


def assert_pinned(found, expected):
    """To a thousandth of each channel's spread, or to the last digit of a cube's 16-bit values."""
    spread = np.nanstd(expected, axis=(0, 1))
    np.testing.assert_allclose(found / spread, expected / spread, atol=2e-3)


def filled(folder, run, *flags):
    """A function from the ending of the channels' names, such as `_lower`, to those cells of the output."""
    kind = kind_of(run)
    output = folder / TO_FILL[kind].name
    assert hpfilter("fill", TO_FILL[kind], output, "--overwrite", *FLAGS[kind], *flags) == 0
    return lambda ending="": cells(output, [name + ending for name in CHANNELS[kind]])


def run_export(path, run):
    return torch.export.load(path).module()(*export_arguments(kind_of(run))).detach().numpy()


@pytest.mark.parametrize("run", ALONE)
def test_a_run_without_the_blend_gives_its_fill_and_intervals(tmp_path, run):
    result = filled(tmp_path, run, "--model", STORED / run, "--interval", 0.95)
    assert_pinned(result(), pinned(run)["fill"])
    assert_pinned(result("_lower"), pinned(run)["lower"])
    assert_pinned(result("_upper"), pinned(run)["upper"])


@pytest.mark.parametrize("run", WITH_BLEND)
def test_a_run_with_the_blend_is_no_worse_than_the_blend_of_the_day(tmp_path, run):
    truth = pinned(run)["truth"]
    known = ~np.isnan(truth)
    blend = filled(tmp_path, run)()
    result = filled(tmp_path, run, "--model", STORED / run, "--interval", 0.95)

    def error(fill):
        return (np.abs(fill - truth) / np.nanstd(truth, axis=(0, 1)))[known].mean()

    assert np.abs(result() - blend).max() > 0, "the stored correction is applied"
    assert error(result()) <= 1.02 * error(blend)
    assert ((result("_lower") <= truth) & (truth <= result("_upper")))[known].mean() > 0.88


@pytest.mark.parametrize("run", WITH_BLEND)
def test_a_run_with_the_blend_gives_its_network_alone(tmp_path, run):
    assert_pinned(filled(tmp_path, run, "--model", STORED / run, "--network-only")(), pinned(run)["alone"])


@pytest.mark.parametrize("run", RUNS)
def test_the_last_checkpoint_fills(tmp_path, run):
    result = filled(tmp_path, run, "--model", STORED / run / "checkpoints" / "last.ckpt")()
    best = pinned(run)["fill"]
    assert np.isfinite(result).all()
    assert (np.abs(result - best) / best.std(axis=(0, 1))).mean() < 0.1


@pytest.mark.parametrize("run", RUNS)
def test_evaluate(capsys, run):
    kind = kind_of(run)
    assert hpfilter("evaluate", STORED / run, TO_FILL[kind], *FLAGS[kind]) == 0
    printed = capsys.readouterr().out
    assert "linear" in printed
    assert "nan" not in printed.lower()


def test_compare_lists_each_run_with_its_stored_error(capsys):
    assert hpfilter("compare", "--test", *(STORED / run for run in RUNS)) == 0
    printed = capsys.readouterr().out
    for run in RUNS:
        assert f"{read_json(STORED / run / 'metrics.json')['test/mae']:.4f}" in printed


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_export_still_runs(tmp_path, run):
    (tmp_path / "old.pt2").write_bytes(gzip.decompress((STORED / f"{run}.pt2.gz").read_bytes()))
    assert_pinned(run_export(tmp_path / "old.pt2", run), pinned(run)["export"])


@pytest.mark.parametrize("run", RUNS)
def test_a_new_export_gives_the_stored_one_s_numbers(tmp_path, run):
    assert hpfilter("export", STORED / run, tmp_path / "new.pt2") == 0
    assert_pinned(run_export(tmp_path / "new.pt2", run), pinned(run)["export"])


@pytest.mark.parametrize("run", RUNS)
def test_a_new_run_starts_from_the_stored_encoder(tmp_path, without_plots, run):
    kind = kind_of(run)
    data = [*DATA[kind], f"data.path={TRAINED_ON[kind]}", "data.blend_rounds=0"]
    assert train(tmp_path / "run", *data, f"init={STORED / run}", "optimizer.lr=1e-9", "trainer.max_epochs=1") == 0
    stored, new = (
        torch.load(folder / "checkpoints" / "best.ckpt")["state_dict"] for folder in (STORED / run, tmp_path / "run")
    )
    # The first layer of a run with the blend took further features, so its shape differs.
    shared = [name for name in new if ".encoder." in name and new[name].shape == stored[name].shape]
    assert len(shared) > 5
    for name in shared:
        torch.testing.assert_close(new[name], stored[name], atol=1e-5, rtol=0)


@pytest.mark.parametrize("run", ALONE)
def test_a_run_without_the_blend_resumes(tmp_path, without_plots, run):
    folder = shutil.copytree(STORED / run, tmp_path / "run")
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["data"]["path"] = str(shutil.copy(TRAINED_ON[kind_of(run)], tmp_path))
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    before = pd.read_csv(folder / "history.csv")

    assert training.main([f"resume={folder}", "trainer.max_epochs=3"]) == 0
    after = pd.read_csv(folder / "history.csv")
    assert read_json(folder / "run.json")["status"] == "finished"
    assert len(after) == len(before) + 1
    pd.testing.assert_frame_equal(after[before.columns].head(len(before)), before, check_dtype=False)
    assert read_json(folder / "metrics.json")["val/mae"] < 1.05 * read_json(STORED / run / "metrics.json")["val/mae"]
