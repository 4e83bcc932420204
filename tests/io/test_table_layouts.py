"""Times across the columns, and times in parts."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import hpfilter_train
from hpfilter_train import InputError
from hpfilter_train.data import load_file
from tests.helpers import fill
from tests.io.tables import STRAIGHT, filled_frame, filled_text, saved, table_of

WORLD = """"Source","Made-up indicators",

"Updated","2024-01-05",

"Country Name","Country Code","2000","2001","2002","2003",
"Borvia","BOR","10","11","","13",
"Cestan","007","5","","7","8",
"Zeeland","","","","","",
"""


def test_a_wide_table_comes_back_wide(tmp_path):
    assert filled_text(tmp_path, WORLD).splitlines() == [
        "Country Name,Country Code,2000,2001,2002,2003",
        "Borvia,BOR,10,11,12,13",
        "Cestan,007,5,6,7,8",
        "Zeeland,,,,,",
    ]


def test_a_wide_table_keeps_its_flags_and_the_order_of_its_columns(tmp_path):
    text = "unit,geo\\time\t2020Q4\t2020Q3\t2020Q2\t2020Q1\nPC,AA\t13\t12 p\t: c\t10\nPC,BB\t8 e\t:\t6\t5\n"
    expected = text.replace(": c", "11").replace(":", "7")
    assert filled_text(tmp_path, text, name="in.tsv", output="out.tsv") == expected


def test_the_labels_of_a_wide_table_may_come_last(tmp_path):
    assert filled_text(tmp_path, "2000,2001,2002,area\n1,,3,A\n").split()[1] == "1,2,3,A"


def test_a_fault_in_a_wide_table_is_named_by_row_and_column(tmp_path):
    with pytest.raises(InputError, match="'err' under 2001 in row 3"):
        table_of(saved(tmp_path, "area,2000,2001,2002\nA,1,2,3\nB,1,err,3\n"))


def test_layers_filters_and_grids_work_on_a_wide_table(tmp_path):
    result = pd.read_csv(fill(saved(tmp_path, WORLD), *STRAIGHT, "--flag", "--where", "Country Code=BOR"))
    assert result["2002_filled"].tolist() == [True, False, False]
    np.testing.assert_array_equal(result["2001"], [11, np.nan, np.nan])
    result = filled_text(tmp_path, "area,Y2000,Y2001,Y2003\nA,1,2,4\n", "--every", "1Y").split()
    assert result[0] == "area,Y2000,Y2001,2002,Y2003"
    np.testing.assert_allclose(np.array(result[1].split(",")[1:], float), [1, 2, 3, 4], atol=0.01)


@pytest.mark.parametrize(
    "columns",
    [
        [2000, 2001, 2002],
        [f"{year} [YR{year}]" for year in (2000, 2001, 2002)],
        ["1/22/20", "1/23/20", "1/24/20"],
        pd.date_range("2020", periods=3),
        pd.period_range("2020", periods=3, freq="M"),
    ],
)
def test_a_wide_frame_comes_back_with_its_labels_and_types(columns):
    frame = pd.DataFrame([[1, None, 3], [5, 7, 9]], pd.Index(["A", "B"], name="country"), columns)
    pd.testing.assert_frame_equal(hpfilter_train.fill(frame, alpha=1), frame.fillna(2))


def test_a_wide_worksheet_keeps_its_years_as_numbers(tmp_path):
    frame = pd.DataFrame({"area": ["A", "B"], 2000: [1, 5], 2001: ["..", 7], 2002: [3, 9]})
    page = openpyxl.load_workbook(fill(saved(tmp_path, frame, "in.xlsx"), *STRAIGHT, output="out.xlsx")).active
    header, first, second = page.values
    assert (header, second) == (("area", 2000, 2001, 2002), ("B", 5, 7, 9))
    assert first[2] == pytest.approx(2)


def test_training_reads_a_wide_table(tmp_path):
    series = load_file(str(saved(tmp_path, WORLD)))
    assert (series.values.shape, str(series.step), series.ids[0]) == ((3, 4, 1), "12 months", "Borvia")


def test_beside_a_time_column_numbered_columns_are_channels(tmp_path):
    text = "date,2001,2002,2003\n2024-01-01,1,2,3\n2024-01-02,1,2,3\n2024-01-03,1,2,3\n"
    assert table_of(saved(tmp_path, text)).channels == ["2001", "2002", "2003"]


@pytest.mark.parametrize(
    ("header", "spelling"),
    [
        ("Date;Time", "%d/%m/%Y;%H.%M.%S"),
        ("Datum;Zeit", "%d.%m.%Y;%H.%M"),
        ("Date;Heure", "%d/%m/%Y;%Hh%M"),
        ("date;time", "%Y%m%d;%H%M"),
        ("date;time", "%Y-%m-%d;%H%M%S"),
        ("date;hh;mm", "%Y-%m-%d;%H;%M"),
        ("stamp", "%d/%m/%Y %H.%M.%S"),
        ("Year;DoY;Hour;Minute", "%Y;%j;%H;%M"),
        ("YEAR;DAY;HHMM", "%Y;%j;%H%M"),
        ("#YY;MM;DD;hh;mm", "%Y;%m;%d;%H;%M"),
        ("YY;MO;DY;HR;MN", "%y;%m;%d;%H;%M"),
        ("day;month;year;time", "%d;%b;%Y;%H:%M"),
    ],
)
def test_a_time_in_parts_is_found(tmp_path, header, spelling):
    dates = pd.date_range("2024-02-28 22:00", periods=40, freq="70min")
    text = f"{header};a\n" + "".join(f"{date.strftime(spelling)};{at}\n" for at, date in enumerate(dates))
    table = table_of(saved(tmp_path, text))
    np.testing.assert_array_equal(table.stamps.wall, dates.to_numpy())
    assert table.channels == ["a"]


def test_parts_are_completed_and_come_back_as_they_are(tmp_path):
    text = "Year,DoY,Hour,NEE\n2023,365,23,1\n2023,365,23.5,\n2023,366,0,3\n2024,1,0.5,4\n"
    assert filled_text(tmp_path, text, "--time", "year") == text.replace(",\n", ",2\n")


@pytest.mark.parametrize(
    "stamps",
    [
        (202411, 202412, 202501),
        (20241230, 20241231, 20250101),
        (2024123122, 2024123123, 2025010100),
        (202412312300, 202412312330, 202501010000),
        (20241231235950, 20241231235955, 20250101000000),
    ],
)
def test_a_stamp_that_is_one_number_keeps_its_spelling(tmp_path, stamps):
    text = "stamp_date,a\n{},1\n{},\n{},3\n".format(*stamps)
    assert filled_text(tmp_path, text) == text.replace(",\n", ",2\n")


def test_such_stamps_are_dates_in_a_typed_format_and_stay_numbers_on_a_grid_that_they_can_spell(tmp_path):
    text = "date,a\n20240101,1\n20240103,3\n"
    assert filled_text(tmp_path, text, "--every", "1D").split()[1:] == ["20240101,1", "20240102,2", "20240103,3"]
    assert filled_text(tmp_path, text, "--every", "12h").splitlines()[2] == "2024-01-01 12:00:00,1.5"
    assert filled_text(tmp_path, text, "--date-format", "%Y%m%d") == text
    typed = pd.read_parquet(fill(saved(tmp_path, text), *STRAIGHT, output="out.parquet"))
    assert typed["date"].tolist() == [pd.Timestamp("2024-01-01"), pd.Timestamp("2024-01-03")]


def test_rain_and_a_minimum_are_no_parts_of_the_time(tmp_path):
    text = "year,month,day,mm,min\n2024,1,1,0,3\n2024,1,2,5,4\n2024,1,3,2,1\n"
    assert table_of(saved(tmp_path, text)).channels == ["mm", "min"]


MEASURED = [7.5, 6, 8.25, 7, 9, 6, 7.5, 5]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, MEASURED) for name in ("time_on_site", "hour", "hours", "T", "steps", "cycle_time")),
        ("time_on_site", [1, 2, None, 4, 8, 9, 20, 21]),
        ("hour", [0, 6, 12, 18] * 2),
        ("pace", pd.to_timedelta(MEASURED, "min")),
    ],
)
def test_a_measurement_with_the_name_of_a_time_is_not_the_time(tmp_path, name, cells):
    frame = pd.DataFrame({name: cells, "a": [1, 2, 3, None, 5, 6, 7, 8]})
    assert hpfilter_train.fill(frame, alpha=1)["a"][3] == pytest.approx(4)
    assert table_of(saved(tmp_path, frame.assign(day=range(8)))).time == ["day"]
    with pytest.raises(InputError, match=r"No column looks like a time.*--time NAME"):
        table_of(saved(tmp_path, frame))


@pytest.mark.parametrize(("name", "turn"), [("hour", 24), ("minute", 60)])
def test_a_part_of_the_time_that_goes_round_does_not_fold_the_rows(name, turn):
    steps = np.arange(240)
    frame = pd.DataFrame({name: steps % turn, "weekday": steps // 24 % 7, "a": np.where(steps == 200, np.nan, steps)})
    assert hpfilter_train.fill(frame, alpha=1)["a"][200] == pytest.approx(200)


@pytest.mark.parametrize(("name", "cells"), [("hour", [7.5, None, 8]), ("time_on_site", ["0:03:21", "0:01:05", ""])])
def test_a_measurement_is_not_the_time_of_day_either(tmp_path, name, cells):
    frame = pd.DataFrame({"date": ["2024-01-01", "2024-01-02", "2024-01-03"], name: cells, "a": [1, None, 3]})
    assert filled_frame(tmp_path, frame)["a"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "columns",
    [
        {"hour": [0, 0.5, 2, 7, 30, 31]},
        {"hour": [4, 1, 0, 5, 2, 3]},
        {"day": [40, 1, 0, 17, 3, 90]},
        {"hour": [0, 2, 7, 0, 1, 9], "patient": list("AAABBB")},
        {"sample_time": 1.7e9 + np.array([50, 3, 9, 400, 0, 77])},
        {"day": [0, 3, 10, 0, 4, 9], "site_id": [1, 1, 1, 2, 2, 2]},
        {"total_time": [0, 0.5, 2, 7, 30, 31]},
    ],
)
def test_such_a_column_is_the_time_if_it_runs_like_one(tmp_path, columns):
    assert table_of(saved(tmp_path, pd.DataFrame(columns).assign(a=1.5))).time == list(columns)[:1]


def test_a_date_beside_24_00_stays_that_day(tmp_path):
    text = "date,time,a\n13.01.2024,23:00,1\n13.01.2024,24:00,\n14.01.2024,01:00,3\n"
    assert filled_text(tmp_path, text).split()[2] == "2024-01-13,24:00,2"


@pytest.mark.parametrize(
    "cells",
    [
        ["0 days 23:00:00", "1 days 00:00:00", "1 days 02:00:00"],
        ["23:00:00", "1 day, 0:00:00", "1 day, 2:00:00"],
        ["23:00", "24:00", "26:00"],
        ["PT23H", "P1D", "P1DT2H"],
    ],
)
def test_durations_are_times(tmp_path, cells):
    timeline = table_of(saved(tmp_path, pd.DataFrame({"since": cells, "a": 1.0}))).timeline
    assert (timeline.clock / 3600).tolist() == [23, 24, 26]
    assert timeline.parse_length("2h", "every").size == 7200
    assert str(timeline.step) == "1.5 hours"


UNDATED = "Index,Stamp,Event,Glucose\n1,,Device,G6\n2,,Alert,180\n" + "".join(
    f"{3 + at},2024-03-01T10:0{at}:00,EGV,{value}\n" for at, value in enumerate([100, "", 104, 106])
)


@pytest.mark.parametrize("where", ["Event=EGV", "Stamp!=", "Stamp>=2024-03 and Event=EGV"])
def test_rows_that_the_filter_leaves_out_need_no_time(tmp_path, where):
    assert filled_text(tmp_path, UNDATED, "--where", where) == UNDATED.replace("EGV,\n", "EGV,102\n")


def test_rows_without_a_time_are_refused_with_that_remedy(tmp_path):
    with pytest.raises(InputError, match=r"empty in row 2.*--where 'Stamp!='"):
        table_of(saved(tmp_path, UNDATED))


def test_a_condition_on_the_year_holds_for_all_of_it(tmp_path):
    text = "year,month,a\n2020,1,1\n2020,2,2\n2020,3,3\n2021,1,4\n"
    assert table_of(saved(tmp_path, text), where="year=2020").rows.tolist() == [0, 1, 2]
