"""A file that would be misread stops, and the remedy in the message works when it is pasted."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

import hpfilter_train
from hpfilter_train import InputError
from hpfilter_train.data import load_file
from hpfilter_train.data.sentinels import find_sentinels
from hpfilter_train.errors import Caller, called_by
from tests.helpers import fill, refused, station
from tests.io.tables import STRAIGHT, filled_text, saved, table_of

STEPS = np.arange(60)
GAP = 30
LINE = 1000 + STEPS / 2


def table(cells=(), start="2024-05-01", **columns):
    """A straight line with a gap, and with these cells in it."""
    level = pd.Series(LINE, dtype=object).mask(STEPS == GAP)
    for rows, cell in cells:
        level[rows] = cell
    return pd.DataFrame({"time": pd.date_range(start, periods=60, freq="10min"), "level": level, **columns})


def clock_change(zone, start):
    return table().assign(time=pd.date_range(start, periods=60, freq="10min", tz=zone).tz_localize(None))


BEFORE = slice(GAP - 4, GAP)
CLOUDY = np.isin(STEPS, STEPS[BEFORE])
CLOUDS = [(BEFORE, LINE[BEFORE] - 20)]
RESET = table()
RESET.loc[5, "time"] = pd.Timestamp(0)
FILES = {
    **{
        f"{code}": table([(BEFORE, code)]) for code in (-200, -127, 255, 3276.7, 0, -9999, "---", "no data", "it's off")
    },
    "several stand-ins": table([(BEFORE, -200), ([3], -9999)], rh=np.where(CLOUDY, 255, STEPS)),
    "several words": table([(BEFORE, "err"), ([3], "off")]),
    "a comma in the name": table([(BEFORE, 0)]).rename(columns={"level": "level, raw [m]"}),
    "infinity": table([(BEFORE, "inf")]),
    "SCL": table(CLOUDS, SCL=np.where(CLOUDY, 9, 4)),
    "QA_PIXEL": table(CLOUDS, QA_PIXEL=np.where(CLOUDY, 22280, 21824)),
    "Fmask": table(CLOUDS, Fmask=np.where(CLOUDY, 66, 64)),
    "Berlin": clock_change("Europe/Berlin", "2024-10-26 21:30"),
    "New York, newest first": clock_change("America/New_York", "2024-11-02 21:10")[::-1],
    "1970": RESET,
    "no header": table().to_csv(index=False, header=False),
    "day or month": table().to_csv(index=False, date_format="%d/%m/%Y %H:%M"),
    "depths": pd.concat([table(depth=5), table(depth=10).assign(level=LINE / 2)]),
}
# The first remedy of a message, as each caller spells it.
_VALUE = r"""(?:'[^']*'|"[^"]*"|[^\s'"])+?(?=[,.]?(?: |$))"""
REMEDIES = {
    Caller.COMMAND: rf"--[a-z-]+[ =]{_VALUE}(?: --[a-z-]+ {_VALUE})?",
    Caller.CONFIG: rf"data\.\w+={_VALUE}(?: data\.\w+={_VALUE})?",
    Caller.PYTHON: rf"\w+={_VALUE}(?:, \w+={_VALUE})?",
}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_a_pasted_flag_gives_the_right_fill(tmp_path, capsys, content):
    source = saved(tmp_path, content)
    remedy = re.search(REMEDIES[Caller.COMMAND], refused(capsys, "fill", source, tmp_path / "out.csv"))[0]
    before = source.read_text().splitlines()
    after = fill(source, *shlex.split(remedy), *STRAIGHT).read_text().splitlines()
    [row] = [row for row, line in enumerate(before) if not line.split(",")[1]]
    assert float(after[row].split(",")[1]) == pytest.approx(LINE[GAP])


@pytest.mark.parametrize("caller", [Caller.CONFIG, Caller.PYTHON])
@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_a_pasted_key_or_keyword_reads_the_right_values(tmp_path, caller, content):
    source = saved(tmp_path, content)
    with called_by(caller), pytest.raises(InputError) as stop:
        load_file(source)
    remedy = re.search(REMEDIES[caller], str(stop.value))[0]
    if caller is Caller.PYTHON:
        options = eval(f"dict({remedy})")
    else:
        overrides = OverridesParser.create().parse_overrides(shlex.split(remedy))
        assert not any(override.is_sweep_override() for override in overrides)
        options = {override.key_or_group.removeprefix("data."): override.value() for override in overrides}
    series = load_file(source, **options)
    values = series.values[0, :, 0]
    steps = np.rint(series.times.reshape(-1)[: len(values)])
    np.testing.assert_allclose(values[~np.isnan(values)], 1000 + steps[~np.isnan(values)] / 2)
    assert np.isfinite(values).sum() >= 54


@pytest.mark.parametrize("name", ["255", "several stand-ins", "SCL", "Berlin"])
def test_the_second_remedy_takes_the_file_as_it_is(tmp_path, capsys, name):
    source = saved(tmp_path, FILES[name])
    remedy = re.findall(REMEDIES[Caller.COMMAND], refused(capsys, "fill", source, tmp_path / "out.csv"))[1]
    result = pd.read_csv(fill(source, *shlex.split(remedy), *STRAIGHT))["level"]
    assert result.drop(GAP).tolist() == FILES[name]["level"].drop(GAP).tolist()


def test_dashes_are_a_value_without_an_equals_sign_too(tmp_path):
    assert filled_text(tmp_path, "t,a\n1,1\n2,---\n3,3\n", "--missing", "---").split()[2] == "2,2"


def test_honest_repeats_are_no_stand_ins():
    rng = np.random.default_rng(0)
    honest = {
        "rain": (rng.gamma(0.3, 4, 5000) * (rng.random(5000) < 0.1)).round(1),
        "counts": rng.lognormal(2, 1.5, 5000).round(),
        "sunlight": (800 * np.sin(np.arange(5000) / 4)).clip(-1.5).round(1),
        "a pump that rests": (50 + rng.normal(0, 5, 5000)).round(1) * (rng.random(5000) < 0.7),
        "saturated": rng.normal(90, 10, 5000).round().clip(0, 100),
        "codes": rng.choice([1.0, 2, 3, 45, 61, 200], 5000),
    }
    assert {name: found for name, values in honest.items() if (found := find_sentinels(values, np.zeros(1)))} == {}
    areas = np.r_[np.arange(30.0), 5000].repeat(10)
    assert find_sentinels(areas, np.arange(31).repeat(10)) == []
    assert find_sentinels(areas, np.zeros(1)) == [5000]


def test_a_machine_that_is_switched_on_and_off_has_no_stand_in():
    noise, hour = np.random.default_rng(0).normal(size=480).round(1), np.arange(480) % 24

    def found(value, others, share=hour < 8):
        return find_sentinels(np.where(share, value, others), np.zeros(1))

    assert found(0, 1450 + noise) == found(5, 1450 + noise) == found(2000, 3 + noise) == []
    assert found(0, 1000 + noise, np.arange(480) > 300) == found(0, 1000 + noise, hour == 3) == [0]
    assert [found(code, 3 + noise) for code in (255, -200)] == [[255], [-200]]
    assert found(85, 20 + noise) == [85]
    assert find_sentinels(np.where(hour < 8, 0, 290 + noise).reshape(48, 10), np.arange(10)) == [0]


def test_a_negative_stand_in_is_found_beside_a_wide_range():
    values = np.random.default_rng(0).lognormal(5, 0.8, 5000).round()
    assert find_sentinels(np.r_[values, [-200] * 9], np.zeros(1)) == [-200]


def test_a_shuffled_clock_change_stops_but_replicates_do_not():
    frame = FILES["Berlin"].astype({"level": float})
    with pytest.raises(InputError, match="clock change"):
        hpfilter_train.fill(frame.sample(frac=1, random_state=0), alpha=1)
    replicates = pd.concat([table(start="2024-10-26 22:00")] * 2).astype({"level": float})
    assert hpfilter_train.fill(replicates, alpha=1)["level"].notna().all()


@pytest.mark.parametrize("years", [(1960, 1979), (1995, 2005), (2020, 2040)])
@pytest.mark.parametrize(
    ("header", "spelling", "given"),
    [("date", "%d.%m.%y", None), ("date", "%d.%m.%y", "%d.%m.%y"), ("YY,MM,DD", "%y,%m,%d", None)],
)
def test_two_digit_years_stay_in_one_run(tmp_path, years, header, spelling, given):
    dates = pd.date_range(*map(str, years), freq="6MS")
    text = f"{header},a\n" + "".join(f"{date:{spelling}},1.5\n" for date in dates)
    np.testing.assert_array_equal(table_of(saved(tmp_path, text), date_format=given).stamps.wall, dates.to_numpy())


@pytest.mark.parametrize("flags", [(), ("--missing", "<2"), ("--every", 1)])
def test_a_non_detect_stays_and_counts_as_below_its_limit(tmp_path, flags):
    text = "t,a\n1,<2\n2,\n3,3.0\n4,4.0\n5,>5\n"
    assert filled_text(tmp_path, text, *flags) == text.replace("2,\n", "2,2\n")
    assert filled_text(tmp_path, text, *flags, "--smooth").split()[1] == "1,<2"


def test_a_non_detect_stays_beside_decimal_commas_and_in_python(tmp_path):
    assert filled_text(tmp_path, "t;a\n1;<0,2\n2;\n3;0,3\n").split()[1:] == ["1,<0.2", "2,0.2", "3,0.3"]
    result = hpfilter_train.fill(pd.DataFrame({"t": range(3), "a": ["<2", None, 3.0]}), alpha=1)
    assert result["a"].tolist() == ["<2", pytest.approx(2), 3]


@pytest.mark.parametrize("flags", [(), ("--time", "Day,Hour")])
def test_numbered_days_and_their_hours_are_the_time(tmp_path, flags):
    text = "Day,Hour,a\n150,22,1\n150,23.5,\n151,0,5\n151,1,7\n"
    assert filled_text(tmp_path, text, *flags) == text.replace(",\n", ",4\n")


@pytest.mark.parametrize(
    ("header", "channels"),
    [
        (",Temp,Temp\nTime,Out,In\n", ["Temp Out", "Temp In"]),
        ("site,north,north\nvariable,temp,rh\ntime,,\n", ["north temp", "north rh"]),
    ],
)
def test_several_header_rows_name_the_columns_and_come_back(tmp_path, header, channels):
    text = header + "2024-01-01,1,1\n2024-01-02,,2\n2024-01-03,3,3\n"
    assert table_of(saved(tmp_path, text)).channels == channels
    assert filled_text(tmp_path, text) == text.replace("02,,", "02,2,")


def test_the_header_s_row_can_be_given(tmp_path):
    text = "time,serial,place\nt,1,2\n1,1,5\n2,,6\n3,3,7\n"
    assert filled_text(tmp_path, text, "--header", 2).split() == ["t,1,2", "1,1,5", "2,2,6", "3,3,7"]
    with pytest.raises(InputError, match="no data follow"):
        table_of(saved(tmp_path, text), header=9)


def test_rows_without_an_id_come_back_and_are_named(tmp_path, capsys):
    text = "site,t,a\nA,1,1\nA,2,\nA,3,3\n,4,\nA,5,5\nB,1,7\nB,2,8\nB,3,9\nB,4,10\n"
    assert filled_text(tmp_path, text) == text.replace("A,2,", "A,2,2")
    assert "without an id stay as they are: row 5" in capsys.readouterr().err
    rows = "".join(f"{site if step == 0 else ''},{step},1.5\n" for site in "AB" for step in range(9))
    with pytest.raises(InputError, match="Repeat the id"):
        table_of(saved(tmp_path, "site,t,a\n" + rows))


def test_evaluate_on_a_tiny_file_gives_no_advice_about_training(tmp_path, capsys, station_run):
    message = refused(capsys, "evaluate", station_run, saved(tmp_path, station(2, gaps=0)))
    assert "Give a longer file" in message
    assert "data.split" not in message
