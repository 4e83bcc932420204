"""Rows of different series are never averaged, and one series is not torn apart."""

import itertools

import numpy as np
import pandas as pd
import pytest

import hpfilter_train
from hpfilter_train import InputError
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.tables.sheet import Sheet
from hpfilter_train.io.tables.table import Table
from tests.helpers import fill, station
from tests.io.tables import STRAIGHT, filled_frame, saved, table_of


def read(frame, **options):
    return Table(Sheet(frame.reset_index(drop=True), np.arange(len(frame))), ReadOptions(**options), [])


def panel(keys, rng, own_dates=False, ragged=False):
    """A straight line for each combination of the keys' labels, each at its own level."""
    parts = []
    for number, labels in enumerate(itertools.product(*keys.values())):
        steps = np.arange(12) + (5 * number if ragged else 0)
        dates = pd.Timestamp("2021-01-01") + pd.to_timedelta(30 * steps + (number if own_dates else 0), "D")
        truth = 100.0 * (number + 1) + rng.uniform(0.5, 1) * np.arange(12)
        parts.append(pd.DataFrame({**dict(zip(keys, labels, strict=True)), "date": dates, "truth": truth}))
    frame = pd.concat(parts, ignore_index=True)
    truth = frame.pop("truth")
    return frame.assign(value=truth.mask(frame.index % 12 == 4)), truth


KEYS = [
    {"station": "AB", "variable": ["temp", "pressure"]},
    {"outlet": "ABC", "product": ["tea", "milk", "rice"]},
    {"location": ["north", "south"], "what": ["no2", "co"]},
    {"name": ["W1", "W2", "W3"]},
    {"site": "AB", "sensor": "XY", "quantity": "uv"},
    {"well": [1, 2, 3]},
]


@pytest.mark.parametrize("dates", [{}, {"own_dates": True}, {"ragged": True}], ids=["shared", "own", "ragged"])
@pytest.mark.parametrize("keys", KEYS, ids=lambda keys: "+".join(keys))
def test_labels_tell_series_apart_in_any_order_of_the_rows(keys, dates):
    rng = np.random.default_rng(0)
    frame, truth = panel(keys, rng, **dates)
    frame["sky"] = rng.choice(["sunny", "cloudy", "wet"], len(frame))
    for rows in (frame, frame.sample(frac=1, random_state=1)):
        np.testing.assert_allclose(hpfilter_train.fill(rows, alpha=1)["value"].sort_index(), truth)
        assert read(rows).ids == list(keys)


@pytest.mark.parametrize("seed", range(10))
def test_labels_that_describe_moments_leave_one_series(seed):
    rng = np.random.default_rng(seed)
    frame = station(300, seed)
    hour = frame["time"].dt.hour
    frame = frame.assign(
        wind=rng.choice(list("NESW"), 300),
        light=np.where(hour.between(6, 18), "day", "night"),
        firmware=np.where(frame.index < rng.integers(50, 250), "v1", "v2"),
        feel=np.where(frame["temp"] > 15, "warm", "cold"),
        link=np.where(frame["temp"].isna(), "offline", "online"),
        remark=np.where(rng.random(300) < 0.02, "checked", ""),
    )
    repeated_hour = frame[100:101].assign(temp=3.0, wind="X")
    assert read(pd.concat([frame, repeated_hour])).ids == []


def test_repeats_of_one_measurement_are_averaged():
    frame = pd.DataFrame({"t": np.arange(50).repeat(2), "a": np.random.default_rng(0).normal(size=100).round(1)})
    np.testing.assert_allclose(read(frame).sample(None).values.ravel(), frame.groupby("t")["a"].mean(), atol=1e-12)


@pytest.mark.parametrize(
    "keys", [{"depth": [5, 10]}, {"lat": [1.5, 2.5], "lon": [7.0, 8.0]}, {"site": "AB", "z": [1, 2]}]
)
@pytest.mark.parametrize("ragged", [False, True])
def test_numbers_that_separate_rows_get_a_stop_with_the_remedy(keys, ragged):
    frame, truth = panel(keys, np.random.default_rng(0), ragged=ragged)
    with pytest.raises(InputError, match=f"Use id='{','.join(keys)}'"):
        read(frame)
    np.testing.assert_allclose(hpfilter_train.fill(frame, alpha=1, id=",".join(keys))["value"], truth)


def test_numbers_that_take_turns_get_a_stop_and_a_state_does_not():
    rng = np.random.default_rng(0)
    frame, _ = panel({"tag": [1, 2, 3]}, rng, own_dates=True)
    with pytest.raises(InputError, match="Use id='tag'"):
        read(frame)
    items = rng.integers(1, 4, len(frame))
    assert read(frame.assign(tag=items, value=100 * items + rng.random(len(frame)))).channels == ["tag", "value"]
    assert read(pd.DataFrame({"t": range(40), "a": [1, 2] * 20})).channels == ["a"]


def test_a_given_id_that_is_incomplete_stops_or_warns():
    frame, _ = panel(KEYS[0], np.random.default_rng(0))
    with pytest.raises(InputError, match="id='station,variable', or id='station,none'"):
        read(frame, id="station")
    assert len(read(frame, id="station,none")) == 2
    with pytest.warns(UserWarning, match="variable seems to tell apart"):
        assert len(read(frame.assign(value=np.tile(np.arange(12.0), 4)), id="station")) == 2


@pytest.mark.parametrize("dates", [{}, {"own_dates": True}])
def test_file_names_tell_series_apart_beside_an_id(tmp_path, dates):
    frame, truth = panel({"quantity": ["rh", "temp"], "station": "AB"}, np.random.default_rng(0), **dates)
    for name, part in frame.groupby("quantity"):
        saved(tmp_path, part.drop(columns="quantity"), f"in_{name}.csv")
    result = pd.read_csv(fill(tmp_path / "in_*.csv", *STRAIGHT))
    np.testing.assert_allclose(result["value"], truth)
    assert result["file"].unique().tolist() == ["in_rh.csv", "in_temp.csv"]
    with pytest.raises(InputError, match="--id station,file"):
        table_of(tmp_path / "in_*.csv", id="station")


def test_files_that_follow_each_other_continue_their_series(tmp_path):
    frame, _ = panel({"station": "AB"}, np.random.default_rng(0))
    saved(tmp_path, frame[frame.index % 12 <= 6], "in_1.csv")
    saved(tmp_path, frame[frame.index % 12 >= 6], "in_2.csv")
    assert table_of(tmp_path / "in_*.csv").sample(None).values.shape == (2, 12, 1)


def test_a_fast_series_among_slow_ones_is_read_as_if_alone(tmp_path):
    slow = [
        pd.DataFrame({"site": site, "time": pd.date_range("2020", periods=30, freq="30D"), "x": 1.0}) for site in "ABC"
    ]
    fast = pd.DataFrame({"site": "F", "time": pd.date_range("2021", periods=9, freq="h"), "x": np.arange(9.0)})
    result = filled_frame(tmp_path, pd.concat([*slow, fast.assign(x=fast["x"].mask(fast.index == 3))]), "--alpha", 1e-9)
    np.testing.assert_allclose(result["x"][-9:], fast["x"], atol=1e-5)


@pytest.mark.parametrize(("other", "count"), [("CAFÉ", 2), ("Cafe\u0301", 2), ("Ca fé", 2), ("Café ", 1)])
def test_ids_that_differ_only_in_spelling_get_a_stop(other, count):
    frame = pd.DataFrame({"site": ["Café"] * 4 + [other] * 4, "t": range(8), "a": 1.0})
    with pytest.raises(InputError, match=r"differ only in letter case, spaces or Unicode form.*id='site,none'"):
        read(frame, id="site")
    assert len(read(frame, id="site,none")) == count


def test_the_default_fill_does_not_depend_on_the_order_of_the_rows():
    frame = pd.concat([station(60, seed).assign(site=f"s{seed}") for seed in (10, 9, 2)], ignore_index=True)
    shuffled = hpfilter_train.fill(frame.sample(frac=1, random_state=0), std=True)
    pd.testing.assert_frame_equal(shuffled.sort_index(), hpfilter_train.fill(frame, std=True))


def test_a_sample_keeps_the_file_s_order_on_which_a_stored_run_s_split_depends():
    frame = pd.concat([station(9, seed).assign(site=f"s{seed}") for seed in (10, 2, 9)], ignore_index=True)
    assert read(frame).sample(None).ids.tolist() == ["s10", "s2", "s9"]


def test_one_long_series_among_short_ones_is_not_padded_to_its_length():
    steps = np.r_[np.arange(10_000), np.tile(np.arange(5), 500)]
    table = read(pd.DataFrame({"id": np.r_[[0] * 10_000, np.arange(1, 501).repeat(5)], "t": steps, "a": 1.0}))
    sample = table.sample(None)
    assert sample.observed.sum() == len(steps)
    assert sample.values.size <= 8 * len(steps)
    for together in (False, True):
        assert sum(series.values.size for series, _ in table.groups(together)) <= 4 * len(steps)


def test_an_archive_with_rows_and_columns_is_an_image(tmp_path):
    arrays = {"values": np.ones((4, 3, 1)), "time": np.arange(3)}
    np.savez(tmp_path / "image.npz", **arrays, row=[0, 0, 1, 1], col=[0, 1, 0, 1])
    np.savez(tmp_path / "plain.npz", **arrays)
    assert table_of(tmp_path / "image.npz").sample(None).positions.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert table_of(tmp_path / "plain.npz").sample(None).positions is None
