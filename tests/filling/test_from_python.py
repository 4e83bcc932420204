"""`fill`, `GapFiller` and a method of one's own."""

import runpy
import threading

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_do_not_raise_errors_in_init_or_set_params

import hpfilter_train
from hpfilter_train import GapFiller, InputError
from hpfilter_train.io.cubes import blocks
from hpfilter_train.methods import Context, Estimate
from tests.helpers import ROOT, cube, fill, hpfilter, refused, station

CHANNELS = ["temp", "rh", "sun"]


@pytest.fixture(scope="module")
def by_command(tmp_path_factory):
    path = tmp_path_factory.mktemp("command") / "in.csv"
    station(200).to_csv(path, index=False)
    return pd.read_csv(fill(path, "--interval", 0.9))


def test_a_frame_gives_the_command_s_numbers_and_is_left_alone(by_command):
    frame = station(200).set_index("time")
    before = frame.copy()
    result = hpfilter_train.fill(frame, interval=0.9)
    pd.testing.assert_frame_equal(frame, before)
    assert result.index.equals(frame.index)
    np.testing.assert_allclose(result, by_command.drop(columns="time"), rtol=1e-9)


def test_arrays_and_datasets_give_the_command_s_numbers(by_command):
    frame = station(200)
    array = frame[CHANNELS].to_numpy()
    np.testing.assert_allclose(hpfilter_train.fill(array, times=frame["time"]), by_command[CHANNELS], rtol=1e-9)
    layers = hpfilter_train.fill(array[None], times=frame["time"].to_numpy(), interval=0.9)
    np.testing.assert_allclose(layers["lower"][0], by_command.filter(like="_lower"), rtol=1e-9)
    dataset = hpfilter_train.fill(frame.set_index("time").to_xarray())
    np.testing.assert_allclose(dataset.to_dataframe(), by_command[CHANNELS], rtol=1e-9)
    assert np.isnan(array).any()


@pytest.mark.parametrize("name", [None, "day", "quality", 7])
@pytest.mark.parametrize(
    "index",
    [pd.RangeIndex(3), pd.period_range("2020", periods=3, freq="Y"), pd.to_timedelta([0, 1, 2], "h"), list("abc")],
)
def test_a_series_comes_back_as_a_series(name, index):
    result = hpfilter_train.fill(pd.Series([1.0, None, 3.0], index, name=name))
    pd.testing.assert_series_equal(result, pd.Series([1.0, 2.0, 3.0], index, name=name))


def test_a_numeric_index_is_the_time():
    assert hpfilter_train.fill(pd.Series([0.0, None, 10.0], [0, 1, 10]))[1] == pytest.approx(1)


def test_an_array_keeps_its_type_and_a_mask_marks_gaps():
    assert hpfilter_train.fill(np.array([1, np.nan, 3], np.float32)).dtype == np.float32
    result = hpfilter_train.fill(np.ma.masked_equal([1, 50, 3], 50))
    assert isinstance(result, np.ma.MaskedArray)
    np.testing.assert_allclose(result.filled(), [1, 2, 3])


def test_a_model_takes_an_array_in_its_own_order(station_run):
    frame = station(100)
    expected = hpfilter_train.fill(frame, station_run)[CHANNELS]
    np.testing.assert_array_equal(
        hpfilter_train.load_model(station_run).fill(frame[CHANNELS].to_numpy(), times=frame["time"]), expected
    )
    with pytest.raises(InputError, match="temp, rh, sun"):
        hpfilter_train.fill(frame[["temp"]].to_numpy(), station_run)


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
def test_a_lazy_array_stays_lazy_and_the_threads_stay_as_they_were(monkeypatch, scheduler):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 200)
    red, before = xr.decode_cf(cube())["red"], torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        lazy = hpfilter_train.fill(red.chunk(x=2))
        assert lazy.chunks
        result = lazy.compute(scheduler=scheduler)
        seen = [torch.get_num_threads()]
        later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
        later.start()
        later.join()
    finally:
        torch.set_num_threads(before)
    assert seen == [3, 3]
    xr.testing.assert_identical(result.where(red.notnull()), red)
    xr.testing.assert_allclose(result, hpfilter_train.fill(red))
    assert result.notnull().all()


def test_an_error_speaks_in_its_caller_s_terms(tmp_path, capsys):
    frame = pd.DataFrame({"t": range(9), "a": [1, 2, -9999, 4, 5, 6, 7, 8, 9]})
    with pytest.raises(InputError, match="Use missing='-9999'"):
        hpfilter_train.fill(frame)
    frame.to_csv(tmp_path / "in.csv", index=False)
    assert "Use --missing -9999" in refused(capsys, "fill", tmp_path / "in.csv", tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("file.csv", {}, "Cannot fill a str"),
        (np.ones((2, 2, 2, 2)), {}, r"\[N, T, C\]"),
        (np.array(["a"]), {}, "real numbers"),
        (np.ones(3), {"times": [1, 2]}, "times has shape"),
        (np.ones(3), {"colour": 1}, "max_gap"),
        (np.ones(3), {"smooth": "no"}, "True or False"),
        (np.ones(3), {"model": 5}, "is no model"),
        (np.ones(3), {"interval": 95}, "0.95"),
    ],
)
def test_a_mistake_is_an_input_error(data, options, message):
    with pytest.raises(InputError, match=message):
        hpfilter_train.fill(data, **options)


def test_the_transformer_works_in_a_pipeline_and_a_search():
    features, target = station(120).set_index("time"), station(120, gaps=0)["temp"]
    filler = clone(GapFiller(order=1).set_output(transform="pandas"))
    pd.testing.assert_frame_equal(filler.fit_transform(features), hpfilter_train.fill(features, order=1))
    pipeline = make_pipeline(GapFiller(), LinearRegression())
    search = GridSearchCV(pipeline, {"gapfiller__alpha": [1e6, 1.0]}, cv=TimeSeriesSplit(2)).fit(features, target)
    assert search.best_params_ == {"gapfiller__alpha": 1.0}
    assert list(GapFiller().set_output(transform="pandas").fit_transform(features.to_numpy())) == ["x0", "x1", "x2"]


def test_the_transformer_leaves_no_gap_whatever_the_columns_are_called():
    train = pd.DataFrame({"hour": [5.0, None, 1.0], "site_id": [1.0, None, 3.0], "a": [2.0, 4.0, 9.0]})
    filler = GapFiller().fit(train)
    np.testing.assert_allclose(filler.transform(train).iloc[1], [3, 2, 4])
    np.testing.assert_allclose(filler.transform(train[:1].assign(a=np.nan)).iloc[0], [5, 1, 4])
    np.testing.assert_allclose(filler.transform(train[:1] * np.nan).iloc[0], [3, 2, 4])
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_allclose(filler.transform(train.to_numpy())[1], [3, 2, 4])
    with pytest.raises(InputError, match="rows and columns"):
        GapFiller(std=True).fit(train)


def test_the_manual_s_method_fills_a_table_and_a_cube(tmp_path):
    blocks_of_code = (ROOT / "docs" / "extending.md").read_text().split("```python\n")
    (tmp_path / "mine.py").write_text(next(one for one in blocks_of_code if "my_method" in one).split("```")[0])
    method = runpy.run_path(tmp_path / "mine.py")["Median"]()
    frame = station(200)
    result = hpfilter_train.fill(frame, method, interval=0.95)
    pd.testing.assert_series_equal(result["rh"], frame["rh"].fillna(frame["rh"].median()))
    assert station(200, gaps=0)["rh"].between(result["rh_lower"], result["rh_upper"])[frame["rh"].isna()].mean() > 0.8
    red = xr.decode_cf(cube())["red"]
    xr.testing.assert_allclose(hpfilter_train.fill(red.chunk(), method).compute(), red.fillna(red.median("date")))


class FromTheLeft:
    context = Context(halo=2)

    def fit(self, series):
        return self

    def predict(self, series):
        rows, columns = series.positions.T
        image = np.full((rows.max() + 1, columns.max() + 3, *series.values.shape[1:]), np.nan)
        image[rows, columns + 2] = series.values
        return Estimate(image[rows, columns])


def test_a_method_with_a_halo_sees_across_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 100)
    red = xr.decode_cf(cube((30, 4, 9)))["red"]
    xr.testing.assert_equal(hpfilter_train.fill(red.chunk(x=1), FromTheLeft()).compute(), red.fillna(red.shift(x=2)))


class FromOtherSeries:
    context = Context.ALL

    def fit(self, series):
        return self

    def predict(self, series):
        known = np.nan_to_num(series.values)
        return Estimate((known.sum(0) / series.observed.sum(0).clip(1)) + 0 * known)


def test_intervals_never_let_a_method_read_the_answer_from_a_copy():
    noise = np.random.default_rng(0).normal(size=(3, 80, 1))
    assert 0.8 < np.median(hpfilter_train.fill(noise, FromOtherSeries(), std=True)["std"]) < 1.8


def test_evaluate_needs_no_model(tmp_path, capsys):
    station(300).to_csv(tmp_path / "in.csv", index=False)
    assert hpfilter("evaluate", tmp_path / "in.csv", "--alpha", 1e9) == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("fill ÷ linear", "gap in steps", "no better", "covers"))


def test_a_model_trained_on_a_table_with_a_word_for_gaps_fills_a_cube(station_run):
    model, frame = hpfilter_train.load_model(station_run), station(60).set_index("time")
    model.config["data"]["missing"] = "err,-9999"
    result = model.fill(frame.fillna(-9999).to_xarray())
    np.testing.assert_allclose(result["temp"], model.fill(frame)["temp"])


def test_the_transformer_checks_its_options_only_when_it_is_fitted():
    check_do_not_raise_errors_in_init_or_set_params("GapFiller", GapFiller())
    with pytest.raises(InputError, match="no option 'colour'"):
        GapFiller().set_params(colour="red").fit([[1.0], [2.0]])
