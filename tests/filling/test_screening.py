"""The options `valid`, `reject` and `margin`, and graded quality layers."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from hpfilter_train import InputError, fill
from tests import helpers

SPIKES, RUN = [40, 120, 190], slice(60, 90)
# These tests are about what is rejected, so most take the quick plain smoother.
PLAIN = {"order": 2, "alpha": 1}


def temperature(rows=240):
    noise = np.random.default_rng(0).normal(0, 0.3, rows)
    values = 18 + 4.5 * np.sin(2 * np.pi * np.arange(rows) / 24) + noise
    return pd.Series(values.round(1), pd.date_range("2024-05-01", periods=rows, freq="h", name="time"), name="temp")


def faulty():
    """The second spike lies beside a gap."""
    given = temperature()
    given.iloc[SPIKES] = 85
    given.iloc[121:124] = np.nan
    given.iloc[RUN] = given.iloc[RUN.start]
    return given


def rows_with(filled, reason):
    return np.flatnonzero(filled["temp_reason"].isin([reason])).tolist()


def test_faults_are_filled_and_kept_beside_the_fill(tmp_path, capsys):
    given = faulty()
    given.iloc[SPIKES[0]] = 85.00000000000123
    given.to_csv(tmp_path / "given.csv")
    output = helpers.fill(tmp_path / "given.csv", "--reject", "spikes,stuck", "--flag")
    filled = pd.read_csv(output, engine="pyarrow")
    assert "Rejected 33 readings: 3 spike, 30 stuck." in capsys.readouterr().out
    assert rows_with(filled, "spike") == SPIKES
    assert rows_with(filled, "stuck") == list(range(RUN.start, RUN.stop))
    assert np.abs(filled["temp"] - temperature().to_numpy()).max() < 1.5
    restored = filled["temp"].mask(filled["temp_filled"], filled["temp_rejected"])
    np.testing.assert_array_equal(restored, given)


def test_nothing_is_rejected_without_a_request():
    pd.testing.assert_series_equal(fill(faulty(), **PLAIN)[faulty().notna()], faulty().dropna(), check_freq=False)


def test_valid_takes_stand_ins_and_infinities_keeps_its_limits_and_bounds_the_fill():
    given = temperature().clip(upper=22)
    given.iloc[[3, 50, 51, 200]] = -9999, -9999, -9999, np.inf
    given.iloc[100:105] = np.nan
    filled = fill(given, valid={"temp": (-20, 22)}, **PLAIN)
    assert rows_with(filled, "invalid") == [3, 50, 51, 200]
    assert filled["temp"].max() == 22


def test_a_margin_surrounds_gaps_and_rejected_readings_but_not_the_ends_of_a_series():
    long, short = temperature(), temperature(200)
    long.iloc[50:55], short.iloc[100] = np.nan, 0
    table = pd.concat({"a": long, "b": short}, names=["site"]).reset_index()
    filled = fill(table, margin=2, valid="5:", **PLAIN)
    assert rows_with(filled, "margin") == [48, 49, 55, 56, 338, 339, 341, 342]
    assert rows_with(filled, "invalid") == [340]


def test_screening_goes_with_a_filter_a_grid_and_repeated_times():
    table = faulty().reset_index()
    table = pd.concat([table.iloc[:10], table], ignore_index=True)
    filtered = fill(table, reject="spikes", where="time>=2024-05-02", **PLAIN)
    assert rows_with(filtered, "spike") == [row + 10 for row in SPIKES]
    assert rows_with(fill(table, reject="spikes", every="30min", **PLAIN), "spike") == [2 * row for row in SPIKES]


def test_a_period_keeps_its_first_rejected_reading_and_counts_all():
    table = pd.concat({"a": temperature(), "b": faulty()}, names=["site"]).reset_index()
    daily = fill(table, reject="spikes,stuck", mean="1D", **PLAIN)
    assert daily["temp_rejections"].tolist() == [0] * 10 + [0, 1, 12, 18, 0, 1, 0, 1, 0, 0]
    stuck = faulty().iloc[RUN.start]
    assert daily["temp_rejected"].dropna().to_dict() == {11: 85, 12: stuck, 13: stuck, 15: 85, 17: 85}
    assert rows_with(daily, "stuck") == [12, 13]


@pytest.mark.parametrize(("one_sided", "row"), [(False, 20), (True, 21)])
def test_a_reading_off_the_grid_joins_the_row_before_it_unless_that_must_not_look_ahead(one_sided, row):
    given = temperature()
    given.iloc[[41, 60, 61]] = 85, 86, 87
    filled = fill(given, valid=":50", every="2h", until="2024-05-03 12:00", one_sided=one_sided, **PLAIN)
    assert filled["temp_rejected"].reset_index(drop=True).dropna().to_dict() == {row: 85, 30: 86}
    assert filled["temp_rejections"].sum() == 2


def test_each_series_keeps_a_reading_from_before_the_grid_s_origin():
    given = temperature()
    given.iloc[1] = 85
    table = pd.concat({"a": given, "b": given}, names=["site"]).reset_index()
    filled = fill(table, valid=":50", every="1h", origin="2024-05-01 06:00", **PLAIN)
    assert filled.groupby("site")["temp_rejections"].sum().tolist() == [1, 1]


@pytest.mark.parametrize("name", ["given.npz", "given.parquet", "given.xlsx"])
def test_typed_formats_keep_the_reasons(tmp_path, name):
    path, given = tmp_path / name, faulty()
    if path.suffix == ".npz":
        np.savez(path, values=given.to_numpy()[None, :, None], time=given.index.to_numpy(), channels=["temp"])
        read = lambda path: pd.DataFrame({"temp_reason": np.load(path)["temp_reason"][0]})  # noqa: E731
    elif path.suffix == ".xlsx":
        given.to_excel(path)
        read = pd.read_excel
    else:
        given.to_frame().to_parquet(path)
        read = pd.read_parquet
    output = helpers.fill(path, "--reject", "spikes", "--alpha", 1, output=f"filled{path.suffix}")
    assert rows_with(read(output), "spike") == SPIKES


def image():
    cells = np.tile(temperature().to_numpy()[:, None, None], (1, 2, 3))
    cells[:, 1, 2] = faulty()
    cells[7, 0, 0] = -50
    return xr.DataArray(cells, {"time": temperature().index}, ("time", "y", "x"), name="temp")


def test_a_cube_is_screened_like_a_table(tmp_path, capsys):
    image().to_netcdf(tmp_path / "given.nc")
    flags = ["--reject", "spikes,stuck", "--valid", "temp=-20:", "--alpha", 1]
    filled = xr.load_dataset(helpers.fill(tmp_path / "given.nc", *flags, output="filled.nc"))
    assert "Rejected 34 readings: 1 invalid, 3 spike, 30 stuck." in capsys.readouterr().out
    meanings = np.array(filled["temp_reason"].attrs["flag_meanings"].split())
    assert np.flatnonzero(meanings[filled["temp_reason"][:, 1, 2]] == "spike").tolist() == SPIKES
    np.testing.assert_array_equal(filled["temp_rejected"], image().where(filled["temp_reason"] > 0))
    np.testing.assert_allclose(filled["temp"][:, 1, 2], fill(faulty(), reject="spikes,stuck", **PLAIN)["temp"])
    on_grid = fill(image(), reject="spikes", every="30min", **PLAIN)
    assert np.flatnonzero(on_grid["temp_rejected"][:, 1, 2] == 85).tolist() == [2 * row for row in SPIKES]


def test_a_cube_s_periods_keep_rejected_readings(tmp_path):
    image().to_netcdf(tmp_path / "given.nc")
    flags = ["--valid", "temp=-20:50", "--sum", "5D", "--alpha", 1]
    sums = xr.load_dataset(helpers.fill(tmp_path / "given.nc", *flags, output="sums.nc"))
    assert sums["temp_rejections"].values.reshape(2, 6).tolist() == [[1, 0, 0, 0, 0, 1], [0, 0, 0, 0, 0, 2]]
    assert sums["temp_rejected"][0, 0, 0] == -50
    assert sums["temp_reason"].dtype == np.uint8


def test_the_plot_marks_rejected_readings(tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr("hpfilter_train.filling.plots.save", lambda figure, path: figures.append(figure))
    faulty().to_csv(tmp_path / "given.csv")
    helpers.fill(tmp_path / "given.csv", "--reject", "spikes,stuck", "--alpha", 1, "--plot", tmp_path / "plot.png")
    marks = {"x": set(), "^": set()}
    for line in (line for axes in figures[0].axes for line in axes.lines if line.get_marker() in marks):
        marks[line.get_marker()] |= set(line.get_xdata()[~np.isnan(line.get_ydata())])
    times = faulty().index.to_numpy()
    assert marks == {"x": set(times[RUN]), "^": set(times[SPIKES])}


@pytest.mark.parametrize(
    ("clear", "kept"), [(">0.6", [0.61, 0.9, 1]), (">=0.6", [0.6, 0.61, 0.9, 1]), (">0.6,<1,0", [0, 0.61, 0.9])]
)
def test_a_graded_layer_is_compared_with_limits(clear, kept):
    grades = np.resize([0.9, 0, 0.6, 0.61, np.nan, 1], 240)
    table = temperature().to_frame().assign(cs=grades)
    options = {"quality": "cs", "clear": clear, "flag": True, **PLAIN}
    np.testing.assert_array_equal(fill(table, **options)["temp_filled"], ~np.isin(grades, kept))
    cube = table.astype(np.float32).to_xarray().expand_dims(x=2)
    np.testing.assert_array_equal(fill(cube, **options)["temp_filled"][0], ~np.isin(grades, kept))


def test_a_packed_grade_counts_in_its_own_units():
    packed = xr.Variable("time", np.resize(np.uint8([90, 30, 255]), 240), {"scale_factor": 0.01, "_FillValue": 255})
    cube = temperature().to_frame().to_xarray().assign(cs=packed).expand_dims(x=2)
    filled = fill(cube, quality="cs", clear=">0.6", flag=True, **PLAIN)
    np.testing.assert_array_equal(filled["temp_filled"][0], packed != 90)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reject": "outliers"}, "spikes, stuck"),
        ({"margin": -1}, "margin"),
        ({"margin": 1000}, "rejects every reading"),
        ({"valid": "temp=60"}, "valid='rh=0:100"),
        ({"valid": "rh=0:100"}, "not among the channels"),
        ({"valid": "200:300"}, "rejects every reading"),
        ({"reject": "spikes", "one_sided": True}, "later values"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InputError, match=message):
        fill(faulty(), **options)


def test_a_margin_spares_a_channel_that_is_read_less_often():
    data = temperature(90).to_frame().assign(no3=lambda frame: frame["temp"].where(np.arange(90) % 3 == 1))
    data.iloc[46, 1] = np.nan
    result = fill(data, margin=1, **PLAIN)
    assert np.flatnonzero(result["no3_rejected"].notna()).tolist() == [43, 49]


def test_a_spike_does_not_make_a_meter_s_rest_look_stuck():
    use = np.random.default_rng(0).uniform(0.5, 1.5, 240) * ~np.isin(np.arange(240), np.arange(100, 130))
    meter = pd.DataFrame({"kwh": 1000 + use.cumsum()}, temperature().index)
    meter.iloc[40] += 300
    assert np.flatnonzero(fill(meter, reject="spikes,stuck", **PLAIN)["kwh_rejected"].notna()).tolist() == [40]
