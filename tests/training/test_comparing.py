"""What a run shows of itself, and `hpfilter compare`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from matplotlib.backends.backend_agg import FigureCanvasAgg

from hpfilter_train.filling import plots
from hpfilter_train.training.summary import summary
from tests.helpers import hpfilter, read_json, station, train


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two runs that fill different channels, and the figures that they drew."""
    folder, figures = tmp_path_factory.mktemp("compared"), []
    frame = station(200)
    frame.assign(rh=frame["rh"].clip(50, 70)).to_csv(folder / "in.csv", index=False)
    data = ["experiment=sensors", f"data.path={folder / 'in.csv'}", "data.blend_rounds=0", "head=prior"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plots, "save", lambda figure, _: figures.append(figure))
        for covariate in ("sun", "temp"):
            assert train(folder / covariate, *data, f"data.covariates={covariate}", "data.bounds=rh=50:70") == 0
    return folder, figures


def test_a_run_s_plot_has_each_order_s_alpha_and_a_bounded_interval(runs):
    panels = {axes.get_ylabel(): axes for axes in runs[1][0].axes}
    interval = np.concatenate([path.vertices[:, 1] for path in panels["rh"].collections[0].get_paths()])
    assert (interval.min(), interval.max()) == (50, 70)
    for name in ("weights", "alpha, order 1", "alpha, order 2"):
        low, high = panels[name].get_ylim()
        assert sum(low <= tick <= high for tick in panels[name].get_yticks()) >= 2


@pytest.mark.parametrize("test", [[], ["--test"]])
def test_only_like_runs_are_ranked_and_test_errors_come_on_request(runs, tmp_path, capsys, test):
    assert hpfilter("compare", runs[0], "--csv", tmp_path / "runs.csv", *test) == 0
    printed, table = capsys.readouterr().out, pd.read_csv(tmp_path / "runs.csv")
    assert "Group 1: data.covariates=sun" in printed
    assert table["group"].tolist() == [1, 2]
    metrics = read_json(runs[0] / "sun" / "metrics.json")
    assert f"{metrics['val/mae']:.4f}" in printed
    assert f"{metrics['model/alpha1']:.3g}/{metrics['model/alpha2']:.3g}" in printed
    assert (f"{metrics['test/mae']:.4f}" in printed, "test/mae" in table) == (bool(test), bool(test))


def test_many_settings_fit_the_terminal_and_the_legend(runs, tmp_path, monkeypatch, capsys):
    for number in range(14):
        folder = shutil.copytree(runs[0] / "sun", tmp_path / str(number))
        config, metrics = yaml.safe_load((folder / "config.yaml").read_text()), read_json(folder / "metrics.json")
        config["encoder"] |= {f"long_setting_{index}": number for index in range(8)}
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        (folder / "metrics.json").write_text(json.dumps(metrics | {"val/mae": 1 - number / 100}))
    figures = []
    monkeypatch.setattr(plots, "save", lambda figure, _: figures.append(figure))
    monkeypatch.setenv("COLUMNS", "80")
    assert hpfilter("compare", tmp_path, "--test", "--plot", tmp_path / "curves.png") == 0
    lines = capsys.readouterr().out.splitlines()
    assert max(len(line) for line in lines if line != str(tmp_path.resolve())) <= 80
    assert lines[lines.index("Validation, the best first:") + 2].startswith("0.8700")

    (figure,) = figures
    FigureCanvasAgg(figure).draw()
    (legend,) = figure.legends
    assert all(figure.bbox.contains(*corner) for corner in legend.get_window_extent().corners())
    assert all(text.get_text().count("long_setting") == 8 for text in legend.get_texts())
    assert len({(line.get_color(), line.get_linestyle()) for line in legend.get_lines()}) == 14


@pytest.mark.parametrize(
    ("test", "validation", "curve", "expected"),
    [
        (0.9, 1.1, [1.1], None),
        (1.1, 0.9, [0.9], "too few"),
        (1.1, 1.1, [1.1, 1.3], "overfit"),
        (1.1, 1.1, [1.3, 1.1], "trained too little"),
        (1.1, 1.1, [1.1, 1.1], "masking"),
    ],
)
def test_a_run_that_loses_to_linear_interpolation_says_why(runs, test, validation, curve, expected):
    metrics = read_json(runs[0] / "sun" / "metrics.json") | {"baseline/linear/mae": 1, "val/linear/mae": 1}
    text = summary(metrics | {"test/mae": test, "test/network/mae": test, "val/mae": validation}, curve)
    warning = text.partition("worse than linear interpolation")[2]
    assert expected in warning if expected else not warning
