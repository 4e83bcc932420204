"""Files as people save them read the same as a clean one."""

import gzip

import numpy as np
import pandas as pd
import pytest

from hpfilter_train.errors import Caller, InputError, called_by
from hpfilter_train.io.files import read_series
from hpfilter_train.io.options import ReadOptions

SPELLINGS = [
    *(
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%MZ",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M",
    ),
    *(
        "%d %b %Y %H:%M",
        "%B %d, %Y %H:%M",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y%m%dT%H%M%S",
        "%Y%m%d%H%M",
        "%d-%b-%y %H:%M",
    ),
    *("%Y-%m-%d|%H:%M", "%d/%m/%Y|%H:%M:%S", "%Y|%m|%d|%H|%M", "S2A_%Y%m%dT%H%M%S_T33UUP"),
]
HEADERS = {1: ["Time"], 2: ["DATE", "time"], 5: ["Year", "Month", "Day", "Hour", "Minute"]}


def read(tmp_path, content, name="table.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with called_by(Caller.COMMAND):
        return read_series(str(tmp_path / name), ReadOptions(**options))


def saved_somehow(dates, values, rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    delimiter, mark = pick((",", "."), (";", ","), ("\t", "."), ("\t", ","), (";", "."), (",", ","))
    group, gap = pick("", "", " ", "'", "." if mark == "," else ","), pick("", "NA", "NAN", ".", "#N/A", "NaN", " ")
    spelling, tail = pick(*SPELLINGS), [""] * pick(0, 2)

    def number(value):
        return gap if np.isnan(value) else f"{value:_.2f}".replace(".", mark).replace("_", group)

    rows = [[*date.strftime(spelling).split("|"), *map(number, row)] for date, row in zip(dates, values, strict=True)]
    rows = [rows[at] for at in pick(range(len(rows)), rng.permutation(len(rows)))]
    for _ in range(pick(0, 3)):
        rows.insert(rng.integers(len(rows)), pick([], [""] * len(rows[0])))
    times = HEADERS[spelling.count("|") + 1]
    titles = pick([], [["Station report"], []], [["TOA5", "site", "CR1000", "12345"]], [["Exported", "2024-01-05"]])
    rows = [*titles, [*times, "Température", "flow"], *pick([], [["TS"] * len(times) + ["°C", "m3/s"]]), *rows]
    quote = pick(True, False, False)
    lines = (delimiter.join(f'"{cell}"' if quote or delimiter in cell else cell for cell in row + tail) for row in rows)
    content = (pick("\n", "\r\n", "\r").join(lines) + pick("", "\n")).encode(
        pick("utf-8", "utf-8-sig", "utf-16", "cp1252")
    )
    return pick((content, "table.csv"), (gzip.compress(content), "table.csv.gz"))


@pytest.mark.parametrize("seed", range(150))
def test_any_way_of_saving_gives_the_same_series(tmp_path, seed):
    rng = np.random.default_rng(seed)
    dates = pd.Timestamp("2023-01-09") + pd.to_timedelta(rng.integers(600, 2000, 30).cumsum(), "min")
    values = np.where(rng.random((30, 2)) < 0.2, np.nan, rng.normal(0, [5, 3000], (30, 2)).round(2))
    series = read(tmp_path, *saved_somehow(dates, values, rng))
    assert series.channels == ("Température", "flow")
    np.testing.assert_array_equal(series.dates, dates.to_numpy())
    np.testing.assert_array_equal(series.values[0], values)


@pytest.mark.parametrize("seed", range(60))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path, seed):
    rng = np.random.default_rng(seed)
    content = bytearray(b"date,a,b\n" + b"".join(b"2024-01-%02d,%d.5,7\n" % (day, day) for day in range(1, 20)))
    for at in rng.integers(len(content), size=rng.integers(1, 6)):
        content[at] = rng.choice(list(b',;"\n x-.9\0\xff'))
    try:
        outcome = read(tmp_path, bytes(content[: rng.integers(5, 2 * len(content))])).values.shape[1] <= 20
    except InputError as error:
        outcome = "Cannot read" not in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("cells", "step"),
    [
        (["1959Q1", "1959Q2", "1959Q3", "1959Q4", "1960Q1"], "3 months"),
        (["2020-01", "2020-02", "2020-03", "2020-04"], "1 month"),
        (["Jan 2020", "Feb 2020", "Mar 2020", "Apr 2020"], "1 month"),
        (["2020-01-31", "2020-02-29", "2020-03-31", "2020-04-30"], "1 month"),
        (["2020-01-31", "2020-02-28", "2020-03-31", "2020-04-30", "2020-05-29"], "1 month"),
        (["2018-01-01", "2019-01-01", "2020-01-01", "2021-01-01"], "12 months"),
        (["2020-W01", "2020-W02", "2020-W03"], "7 days"),
        (["2020-03-01", "2020-03-31", "2020-04-30", "2020-05-30"], "30 days"),
        (["2024-10-27T01:30+02:00", "2024-10-27T02:30+02:00", "2024-10-27T02:30+01:00"], "1 hour"),
        (["2024-10-27 01:30 CEST", "2024-10-27 02:30 CEST", "2024-10-27 02:30 CET"], "1 hour"),
        (["2024-01-01 23:00", "2024-01-01 24:00", "2024-01-02 01:00"], "1 hour"),
        (["1700000000", "1700000060", "1700000120"], "1 minute"),
        (["45292", "45293", "45294"], "1 day"),
        (["0.5", "1", "1.5"], "0.5 units"),
    ],
)
def test_these_dates_are_equal_steps(tmp_path, cells, step):
    series = read(tmp_path, "date,a\n" + "".join(f"{cell},{at}\n" for at, cell in enumerate(cells)))
    assert str(series.step) == step
    np.testing.assert_allclose(np.diff(series.times), np.ones(len(cells) - 1))


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        ("date,a\n01/02/2024,1\n02/02/2024,2\n03/02/2024,3\n", "--date-format dmy", {"date_format": "%d/%m/%Y"}),
        ("t,a\n1,1\n2,-9999\n3,3\n", "-9999 in row 3.*--missing -9999", {"missing": -9999}),
        ("t,a\n1,1\n\n2,err\n3,3\n", "'a' holds 'err' in row 4", {"missing": "err"}),
        ("t,a\n1,err\n2,2\n3,3\n", "'a' holds 'err' in row 2", {"missing": "ERR"}),
        ("t,a\n1,1\n2,inf\n3,3\n", "infinite in row 3", {"missing": "inf,-inf"}),
        ("k,a\n1,1\n2,2\n3,3\n", "--time NAME", {"time": "K"}),
        ("t;a\n1;1.234\n2;2.345\n3;3.456\n", "--decimal", {"decimal": "point"}),
        ('t,a\n1,"1,234"\n2,\n3,999\n', "--decimal", {"decimal": "point"}),
        ("t,depth,a\n1,5,1\n1,10,2\n2,5,3\n2,10,4\n3,5,5\n3,10,6\n", "--id depth", {"id": "depth"}),
        ("start,end,a\n" + "".join(f"2024-01-0{d},2024-02-0{d},1\n" for d in (1, 2, 3)), "start, end", {"time": "end"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(tmp_path, text, message, remedy):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
    assert read(tmp_path, text, **remedy).values.shape[1:] == (3, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("date,a\n", "no rows"),
        ("2024-01-01,1\n2024-01-02,2\n2024-01-03,3\n", "no header"),
        ("date,a,a\n2024-01-01,1,2\n", "more than one column named 'a'"),
        ("date,a\n2024-01-01,1\n2024-02-30,2\n2024-03-01,3\n", "'2024-02-30' in row 3"),
        ("date,a\n2024-01-01,1\n,2\n2024-03-01,3\n", "empty in row 3"),
        ("date,a\n2024-01-01,1\n2024-01-02,2,5\n2024-01-03,3\n", "Row 3 .* column 3"),
        ('date,a,note\n2024-01-01,1,x\n2024-01-02,2,"open\n2024-01-03,3,y\n', "Row 3 .* quote"),
        ("date,a\n2024-01-01T00:00Z,1\n2024-01-02T00:00,2\n", "time zone"),
    ],
)
def test_a_broken_file_is_refused_with_the_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_true_999_among_its_neighbours_is_no_sentinel(tmp_path):
    assert read(tmp_path, "t,hPa\n1,990\n2,999\n3,995\n").values.ravel().tolist() == [990, 999, 995]


def test_scenes_seconds_apart_become_one_time(tmp_path):
    rows = [f"2024-01-{day:02}T10:00:{second:02},{day + second}\n" for day in (1, 6, 11, 16) for second in (0, 24)]
    series = read(tmp_path, "time,a\n" + "".join(rows))
    assert series.values.ravel().tolist() == [13, 18, 23, 28]
    assert read(tmp_path, "time,a\n" + "".join(rows), merge_within=0).values.shape[1] == 8


def test_ids_stay_text_and_series_keep_their_own_dates(tmp_path):
    series = read(tmp_path, "id,t,a\n007,1,1\n7,5,2\n007,2,3\n7,9,4\n007,3,5\n7,10,6\n7,12,7\n")
    assert (series.ids.tolist(), series.lengths.tolist()) == (["007", "7"], [3, 4])
    np.testing.assert_array_equal(series.values[..., 0], [[1, 3, 5, np.nan], [2, 4, 6, 7]])
