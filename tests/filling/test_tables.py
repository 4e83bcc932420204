import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.api as sm

from tests.helpers import fill, station

READERS = {
    "csv": pd.read_csv,
    "tsv.gz": lambda path: pd.read_csv(path, sep="\t"),
    "parquet": pd.read_parquet,
    "xlsx": pd.read_excel,
}


def filled_text(tmp_path, text, *flags):
    (tmp_path / "in.csv").write_text(text)
    return fill(tmp_path / "in.csv", *flags).read_text()


def filled_values(tmp_path, values, *flags):
    pd.DataFrame({"date": pd.date_range("2024-01-01", periods=len(values)), "a": values}).to_csv(
        tmp_path / "in.csv", index=False
    )
    return pd.read_csv(fill(tmp_path / "in.csv", *flags))


@pytest.mark.parametrize("target", READERS)
@pytest.mark.parametrize("source", ["csv", "parquet", "xlsx"])
def test_rows_columns_and_observations_come_back_in_any_format(tmp_path, source, target):
    frame = station(60).assign(note=["a, b", 'say "hi"'] * 30).sample(frac=1, random_state=0).reset_index(drop=True)
    getattr(frame, {"csv": "to_csv", "parquet": "to_parquet", "xlsx": "to_excel"}[source])(
        tmp_path / f"in.{source}", index=False
    )
    result = READERS[target](fill(tmp_path / f"in.{source}", "--flag", output=f"out.{target}"))
    assert list(result) == [*frame, "temp_filled", "rh_filled", "sun_filled"]
    assert (pd.to_datetime(result["time"]) == frame["time"]).all()
    assert result["note"].tolist() == frame["note"].tolist()
    assert result["rh_filled"].tolist() == frame["rh"].isna().tolist()
    assert result["rh"].notna().all()
    np.testing.assert_array_equal(result["rh"].mask(result["rh_filled"]), frame["rh"])


def test_a_european_file_comes_out_with_commas_points_and_iso_dates(tmp_path, capsys):
    text = (
        "Bericht\nDatum;id;Wert;lat\n13.01.2024;007;1.000,50;47,1\n14.01.2024;007;;47,1\n15.01.2024;007;2.000,50;47,1\n"
    )
    assert filled_text(tmp_path, text).splitlines() == [
        "Datum,id,Wert,lat",
        "2024-01-13,007,1000.50,47.1",
        "2024-01-14,007,1500.5,47.1",
        "2024-01-15,007,2000.50,47.1",
    ]
    printed = capsys.readouterr()
    assert printed.out == "1 series, 1 cells filled, 0 series left empty.\n"
    assert all(word in printed.err for word in ("Guessed: semicolons", "decimal commas", "day first", "steps of 1 day"))


def test_alpha_1600_on_quarterly_gdp_is_the_hp_trend(tmp_path):
    macro = sm.datasets.macrodata.load_pandas().data
    dates = pd.date_range("1959-01-01", periods=len(macro), freq="QS")
    for table in (macro[["year", "quarter", "realgdp"]], macro[["realgdp"]].assign(date=dates)):
        table.to_csv(tmp_path / "gdp.csv", index=False)
        result = pd.read_csv(fill(tmp_path / "gdp.csv", "--alpha", 1600, "--order", 2, "--smooth"))
        np.testing.assert_allclose(result["realgdp"], sm.tsa.filters.hpfilter(macro["realgdp"], 1600)[1], rtol=1e-10)


def test_the_smoother_stays_plausible_in_long_gaps_and_beyond_the_ends(tmp_path):
    hump = [0.2, 0.4, 0.6, 0.8, *[np.nan] * 12, 0.8, 0.6, 0.4, 0.2]
    assert filled_values(tmp_path, hump, "--alpha", 0.01)["a"].max() > 1.3
    assert filled_values(tmp_path, hump, "--order", 2)["a"].max() <= 1
    assert filled_values(tmp_path, [np.nan] * 50 + hump[:4] + [np.nan] * 50, "--order", 2)["a"].between(0, 1).all()
    assert filled_values(tmp_path, [9, 4, 0, np.nan, np.nan, np.nan, 0, 4, 9], "--order", 2)["a"].min() == 0
    assert filled_values(tmp_path, [9, 4, 0.1, np.nan, np.nan, np.nan, 0.1, 4, 9], "--order", 2)["a"].min() == 0
    assert filled_values(tmp_path, [9, 4, 1, *[np.nan] * 6, 1, 4, 9], "--order", 2)["a"].min() < 0


def test_longer_gaps_than_max_gap_stay_empty(tmp_path, capsys):
    values = [1, np.nan, np.nan, 4, np.nan, np.nan, np.nan, 8, np.nan]
    result = filled_values(tmp_path, values, "--max-gap", "3D", "--flag", "--alpha", 1)
    np.testing.assert_allclose(result["a"], [1, 2, 3, 4, np.nan, np.nan, np.nan, 8, 9])
    assert result["a_filled"].sum() == 3
    assert "3 cells stay empty" in capsys.readouterr().out


def test_each_series_is_filled_as_if_alone(tmp_path, capsys):
    parts = [station(rows, seed).assign(site=f"0{seed}") for seed, rows in enumerate((9, 70, 100))]
    parts[0]["temp"] = np.nan
    pd.concat(parts).sort_values("time", kind="stable").to_csv(tmp_path / "all.csv", index=False)
    together = pd.read_csv(fill(tmp_path / "all.csv", "--independent"), dtype={"site": str})
    assert "3 series" in (summary := capsys.readouterr().out)
    assert summary.endswith(
        "1 series left empty (9 cells stay empty). There is no observation of 'temp' in 1 series.\n"
    )
    for part in parts:
        part.to_csv(tmp_path / "one.csv", index=False)
        alone = pd.read_csv(fill(tmp_path / "one.csv"))
        np.testing.assert_allclose(
            together[together["site"] == part["site"][0]][["temp", "rh"]], alone[["temp", "rh"]], rtol=1e-6
        )


def test_a_grid_does_not_move_the_fit_at_the_observed_dates(tmp_path):
    parts = [station(60, seed).assign(id=seed, note=range(60)).dropna()[seed:] for seed in range(3)]
    pd.concat(parts).to_csv(tmp_path / "in.csv", index=False)
    flags = ["--smooth", "--channels", "temp"]
    plain, grid = (
        pd.read_csv(fill(tmp_path / "in.csv", *flags, *more), parse_dates=["time"])
        for more in ([], ["--every", "20min"])
    )
    assert (grid.groupby("id")["time"].diff().dropna() == pd.Timedelta("20min")).all()
    assert grid["temp"].notna().all()
    pd.testing.assert_frame_equal(plain[["id", "time"]].merge(grid)[plain.columns], plain, check_dtype=False)


def test_a_monthly_grid_follows_the_calendar(tmp_path):
    result = filled_text(tmp_path, "date,a\n2023-12-31,0\n2024-03-31,3\n2024-06-30,6\n", "--every", "1M").split()
    assert result[2:5] == ["2024-01-31,1.02197802198", "2024-02-29,1.97802197802", "2024-03-31,3"]


def test_repeated_times_all_come_back(tmp_path):
    result = filled_text(tmp_path, "t,a\n1,1\n2,1\n2,3\n2,\n3,3\n4,4\n5,5\n6,6\n7,7\n", "--alpha", 1)
    assert result.split()[1:6] == ["1,1", "2,1", "2,3", "2,2", "3,3"]


@pytest.mark.parametrize("flags", [("--clear", "0,1"), ("--bad-bits", "3,10")])
def test_the_quality_layer_rejects_cells_and_stays_unchanged(tmp_path, flags):
    result = filled_text(tmp_path, "t,a,QA\n1,1,0\n2,50,1024\n3,3,1\n4,-9999,9.0\n5,5,0\n", "--quality", "qa", *flags)
    assert result.split()[1:] == ["1,1,0", "2,2,1024", "3,3,1", "4,4,9.0", "5,5,0"]


def test_rows_outside_the_filter_come_back_as_they_are(tmp_path):
    text = "t,a,craft\n1,1,L8\n2,90,L7\n3,,L8\n4,NA,L7\n5,5,L8\n"
    assert filled_text(tmp_path, text, "--where", "craft=L8 and t<9") == text.replace("3,,", "3,3,")


@pytest.mark.parametrize(
    ("second", "expected"),
    [("3,\n4,4", "t,a 1,1 2,2 3,3 4,4"), ("1,5\n2,", "file,t,a p1.csv,1,1 p1.csv,2,2 p2.csv,1,5 p2.csv,2,5")],
)
def test_files_continue_a_series_unless_their_times_overlap(tmp_path, second, expected):
    (tmp_path / "p1.csv").write_text("t,a\n1,1\n2,2\n")
    (tmp_path / "p2.csv").write_text(f"T,A\n{second}\n")
    assert fill(tmp_path / "p*.csv").read_text().split() == expected.split()


def test_text_never_becomes_a_formula(tmp_path):
    frame = pd.DataFrame({"t": [1, 2, 3], "=a": [-1, None, -3], "note": ["=1+1", "@x", "-5"]})
    frame.to_csv(tmp_path / "in.csv", index=False)
    frame.to_parquet(tmp_path / "in.parquet")
    assert fill(tmp_path / "in.csv", "--flag").read_text().split()[:2] == ["t,=a,note,'=a_filled", "1,-1.0,=1+1,False"]
    assert fill(tmp_path / "in.parquet").read_text().split() == ["t,'=a,note", "1,-1,'=1+1", "2,-2,'@x", "3,-3,-5"]
    page = openpyxl.load_workbook(fill(tmp_path / "in.csv", output="out.xlsx")).active
    assert [(page[at].value, page[at].data_type) for at in ("B1", "C2", "B3")] == [
        ("=a", "s"),
        ("=1+1", "s"),
        (-2, "n"),
    ]


def test_numbers_typed_as_text_in_a_worksheet_come_out_as_numbers(tmp_path):
    pd.DataFrame({"t": [1, 2, 3, 4], "a": ["(1.000,5)", "0,5-", None, "1.999,5"]}).to_excel(
        tmp_path / "in.xlsx", index=False
    )
    assert fill(tmp_path / "in.xlsx").read_text().split()[1:] == ["1,-1000.5", "2,-0.5", "3,999.5", "4,1999.5"]
    assert pd.read_parquet(fill(tmp_path / "in.xlsx", output="out.parquet"))["a"].tolist()[:2] == [-1000.5, -0.5]


def test_parquet_keeps_its_types_and_index(tmp_path):
    frame = station(30).astype({"temp": "float32"}).assign(kind=pd.Categorical(["x"] * 30), n=pd.array([2**60] * 30))
    frame = frame.set_index("time").tz_localize("Europe/Berlin")
    frame.to_parquet(tmp_path / "in.parquet")
    result = pd.read_parquet(fill(tmp_path / "in.parquet", output="out.parquet"))
    pd.testing.assert_frame_equal(result.mask(frame.isna()), frame, check_freq=False)


@pytest.mark.parametrize("flags", [(), ("--every", "12h")])
def test_an_npz_archive_keeps_its_layout(tmp_path, flags):
    truth = (np.arange(8.0)[None, :, None] * [1, 2] + np.arange(1, 4)[:, None, None]).astype(np.float32)
    mask = np.tile(np.arange(8) != 3, (3, 1))
    stored = {"time": np.arange(8).astype("datetime64[D]"), "channels": np.array(["a", "b"]), "row": np.arange(3)}
    np.savez(tmp_path / "in.npz", values=np.where(mask[..., None], truth, 50), mask=mask, **stored)
    with np.load(fill(tmp_path / "in.npz", "--flag", *flags, output="out.npz")) as result:
        every = slice(None, None, 2 if flags else 1)
        np.testing.assert_allclose(result["values"][:, every], truth, rtol=1e-6)
        np.testing.assert_array_equal(result["a_filled"][:, every], ~mask)
        np.testing.assert_array_equal(result["time"][every], stored["time"])
        assert (result["values"].dtype, result["row"].tolist()) == (np.float32, [0, 1, 2])


def test_std_without_a_model_covers_the_truth_and_widens_in_a_gap(tmp_path):
    truth, gappy = station(3000, gaps=0), station(3000)
    gappy.loc[1000:1040, "temp"] = np.nan
    gappy.to_csv(tmp_path / "in.csv", index=False)
    result = pd.read_csv(fill(tmp_path / "in.csv", "--order", 2, "--std", "--plot", tmp_path / "plot.png"))
    channels = ["temp", "rh", "sun"]
    covered = (result[channels] - truth[channels]).abs().to_numpy() <= 1.96 * result.filter(like="_std").to_numpy()
    assert 0.92 <= covered[gappy[channels].isna()].mean() <= 0.98
    assert result["temp_std"][1020] > 2 * result["temp_std"].median()
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
