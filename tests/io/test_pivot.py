"""Long tables with a row for each reading."""

import io

import numpy as np
import pandas as pd
import pytest

from hpfilter_train import InputError, fill
from hpfilter_train.data import load_file
from tests import helpers

LINE = ("--order", 2, "--alpha", 1)
WARD = """patient,hour,Parameter,Value,unit,check
007,1,HR,70.0,bpm,ok
007,1,pH,7.10,,ok
007,2,HR,,bpm,ok
007,2,mode,CPAP,,ok
007,3,pH,7.30,,ok
007,3,HR,74,bpm,ok
007,3,HR,74,bpm,again
008,1,HR,90,bpm,ok
008,1,pH,7.5,,ok
008,2,HR,91,bpm,ok
008,2,pH,9,,bad
008,3,HR,92,bpm,ok
008,3,pH,7.3,,ok
"""


def ward(tmp_path, *flags, output="filled.csv"):
    (tmp_path / "ward.csv").write_text(WARD)
    return helpers.fill(tmp_path / "ward.csv", "--pivot", "Parameter=Value", *LINE, *flags, output=output)


def long_station():
    wide = helpers.station(100)
    return wide, wide.melt("time", var_name="code", value_name="reading").dropna().reset_index(drop=True)


def test_the_same_rows_come_back_with_one_more_for_each_absent_reading(tmp_path, capsys):
    filled = ward(tmp_path, "--quality", "check", "--clear", "ok,again")
    expected = WARD.replace("HR,,", "HR,72,").replace("pH,9,", "pH,7.4,")
    assert filled.read_text() == expected.replace("CPAP,,ok\n", "CPAP,,ok\n007,2,pH,7.2,,\n")
    assert "2 series, 3 cells filled" in capsys.readouterr().out


def test_layers_are_named_after_the_value_column_and_rows_outside_a_filter_stay(tmp_path):
    flags = ["--flag", "--valid", "pH=6:8", "--where", "patient=008"]
    filled = pd.read_parquet(ward(tmp_path, *flags, output="filled.parquet"))
    assert list(filled)[6:] == ["Value_filled", "Value_rejected", "Value_reason"]
    assert len(filled) == 13
    changed = filled.loc[filled["Value_filled"], ["patient", "Parameter", "Value_rejected", "Value_reason"]]
    assert changed.to_numpy().tolist() == [["008", "pH", 9, "invalid"]]


def test_a_grid_has_a_row_for_each_channel_and_time(tmp_path):
    filled = pd.read_csv(ward(tmp_path, "--every", 0.5, "--channels", "HR")).query("Parameter == 'HR'")
    np.testing.assert_allclose(filled["Value"].astype(float), [70, 71, 72, 73, 74, 90, 90.5, 91, 91.5, 92], atol=0.3)
    assert filled["hour"].tolist() == [1, 1.5, 2, 2.5, 3] * 2
    assert set(filled["unit"]) == {"bpm"}


def test_only_the_rows_since_a_time_come_back(tmp_path, capsys):
    assert ward(tmp_path, "--since", 3, "--valid", "pH=6:8").read_text().count("\n") == 1 + WARD.count(",3,")
    assert "Rejected no reading." in capsys.readouterr().out


def test_periods_come_back_long():
    wide = helpers.station(48, gaps=0)
    long = wide.melt("time", var_name="code", value_name="reading").assign(analyst=np.arange(144) % 5)
    means = fill(long, pivot="code=reading", id="none", mean="1D", alpha=1)
    assert list(means) == ["time", "code", "reading", "reading_filled", "reading_covered"]
    expected = wide.resample("1D", on="time").mean()
    np.testing.assert_allclose(means["reading"], expected.to_numpy().ravel())


def test_the_fill_is_that_of_the_wide_table():
    wide, long = long_station()
    options = {"covariates": "sun", "missing": "rh=0"}
    filled = fill(long, pivot={"code": "reading"}, **options).pivot(index="time", columns="code", values="reading")
    expected = fill(wide.dropna(thresh=2), **options).set_index("time")
    np.testing.assert_allclose(filled[list(expected)], expected)


def test_a_frame_that_gains_no_row_keeps_its_index_and_numbers_may_name_parameters():
    long = pd.read_csv(io.StringIO(WARD)).query("patient == 8").drop(columns=["unit", "check"])
    long = long.assign(Parameter=[44201, 88101] * 3, Value=[1, 10, np.nan, 20, 3, 30])
    filled = fill(long, pivot="Parameter=Value", alpha=1)
    pd.testing.assert_frame_equal(filled, long.fillna(2))


def test_a_workbook_that_gains_rows_gets_a_new_sheet(tmp_path):
    _, long = long_station()
    long.to_excel(tmp_path / "long.xlsx", index=False)
    output = helpers.fill(tmp_path / "long.xlsx", "--pivot", "code=reading", *LINE, output="filled.xlsx")
    filled, given = pd.read_excel(output, sheet_name=None).values()
    assert len(given) == len(long)
    assert filled["reading"].count() == 3 * long["time"].nunique()


def test_a_file_for_each_parameter_is_one_series(tmp_path):
    wide, long = long_station()
    for code, part in long.groupby("code"):
        part.to_csv(tmp_path / f"{code}.csv", index=False)
    series = load_file(str(tmp_path), pivot="code=reading")
    np.testing.assert_array_equal(series.values[0], wide.dropna(thresh=2)[list(series.channels)])


def test_a_model_finds_its_channels_among_the_parameters(station_run):
    wide, long = long_station()
    filled = fill(long, station_run, pivot="code=reading", network_only=True).query("code == 'temp'")
    expected = fill(wide.dropna(thresh=2), station_run, network_only=True)
    np.testing.assert_allclose(filled.sort_values("time")["reading"], expected["temp"], rtol=1e-5)


@pytest.mark.parametrize(("pivot", "message"), [("code", "Parameter=Value"), ("code=value", "have no 'value'")])
def test_a_wrong_pivot_is_named(pivot, message):
    with pytest.raises(InputError, match=message):
        fill(long_station()[1], pivot=pivot)
