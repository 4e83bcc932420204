"""Scores angles, amounts and totals on stations of the Beijing air-quality data, for docs/kinds.md.

python -m benchmarks.kinds STATION.csv [STATION.csv ...] [--seed 0] [--years 2]
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

import hpfilter_train
from benchmarks.timing import header, row
from hpfilter_train.data.masking import MixedMasking

COMPASS = ("N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE", "S", "SSW", "SW", "WSW", "W", "WNW", "NW", "NNW")
WEATHER = ["TEMP", "PRES", "DEWP", "RAIN", "wd", "WSPM"]
HIDDEN_SHARE, LONGEST_RUN = 0.1, 24
LEVEL = 0.95
HOURS_IN_YEAR = 8760


def read_station(path: Path, years: int) -> pd.DataFrame:
    raw = pd.read_csv(path, nrows=years * HOURS_IN_YEAR)
    degrees = raw["wd"].map({point: index * 22.5 for index, point in enumerate(COMPASS)})
    time = pd.to_datetime(raw[["year", "month", "day", "hour"]])
    # The distance that the wind has run is a real total with a daily cycle.
    run = (3.6 * raw["WSPM"].interpolate(limit_direction="both")).cumsum()
    return raw[["station", *WEATHER]].assign(wd=degrees, run=run, time=time)


def hide(truth: pd.DataFrame, stations: int, seed: int) -> pd.DataFrame:
    """Single hours and runs. The wind's speed goes missing with its direction, as when the mast is down."""
    names = ["wd", "RAIN", "run"]
    observed = truth[names].notna().to_numpy().reshape(stations, -1, len(names))
    masks = MixedMasking(HIDDEN_SHARE, LONGEST_RUN)(observed, np.random.default_rng(seed))
    hidden = dict(zip(names, masks.reshape(-1, len(names)).T, strict=True))
    hidden["WSPM"] = hidden["wd"]
    return truth.assign(**{name: truth[name].mask(mask) for name, mask in hidden.items()})


def linear(data: pd.DataFrame, values: pd.Series) -> pd.Series:
    return values.groupby(data["station"]).transform(lambda own: own.interpolate(limit_direction="both"))


def linear_vector(data: pd.DataFrame, length: pd.Series | float) -> pd.Series:
    radians = np.radians(data["wd"])
    return np.degrees(np.arctan2(linear(data, length * np.sin(radians)), linear(data, length * np.cos(radians))))


def fills(data: pd.DataFrame, channels: list[str], kind: str) -> dict[str, pd.DataFrame]:
    data = data[["station", "time", *channels]]
    alone = [hpfilter_train.fill(own, kind=kind, interval=LEVEL) for _, own in data.groupby("station", sort=False)]
    return {
        "`--kind plain`, stations together": hpfilter_train.fill(data, kind="plain", interval=LEVEL),
        "each station alone": pd.concat(alone),
        "stations together": hpfilter_train.fill(data, kind=kind, interval=LEVEL),
    }


def covered(result: pd.DataFrame, name: str, truth: pd.Series) -> str:
    if f"{name}_lower" not in result:
        return "–"
    return f"{truth.between(result[f'{name}_lower'], result[f'{name}_upper']).mean():.1%}"


def print_wind(results: Mapping[str, pd.DataFrame], truth: pd.Series) -> None:
    header(f"Direction, {len(truth):,} hours", "Mean error", "95% interval covers")
    for label, whole in results.items():
        result = whole.loc[truth.index]
        error = (truth - result["wd"] + 180) % 360 - 180
        row(
            label,
            f"{error.abs().mean():.1f}°",
            covered(result, "wd", truth if "plain" in label else result["wd"] + error),
        )


def print_rain(results: Mapping[str, pd.DataFrame], truth: pd.Series) -> None:
    header(f"Rain, {len(truth):,} hours", "Dry hours made wet", "Wet hours made dry", "MAE, mm", "Sum ÷ true sum")
    for label, whole in results.items():
        rain = whole.loc[truth.index, "RAIN"]
        false_rain = (rain[truth == 0] > 0).mean()
        missed = (rain[truth > 0] <= 0).mean()
        error = (rain - truth).abs().mean()
        row(label, f"{false_rain:.1%}", f"{missed:.0%}", f"{error:.3f}", f"{rain.sum() / truth.sum():.2f}")


def print_run(results: Mapping[str, pd.DataFrame], truth: pd.Series, stations: pd.Series) -> None:
    header(f"Wind run, {len(truth):,} hours", "MAE, km", "Falls", "95% interval covers")
    for label, whole in results.items():
        result = whole.loc[truth.index]
        falls = (whole["run"].groupby(stations).diff() < 0).sum()
        row(label, f"{(result['run'] - truth).abs().mean():.2f}", str(falls), covered(result, "run", truth))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stations", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--years", type=int, default=2)
    args = parser.parse_args()
    truth = pd.concat([read_station(path, args.years) for path in args.stations], ignore_index=True)
    data = hide(truth, len(args.stations), args.seed)
    hidden = {name: truth[name][data[name].isna()].dropna() for name in ("wd", "RAIN", "run")}

    straight = {"linear interpolation": data.assign(**{name: linear(data, data[name]) for name in hidden})}
    vectors = {
        "linear, of the unit vector": data.assign(wd=linear_vector(data, 1.0)),
        "linear, of the wind vector": data.assign(wd=linear_vector(data, data["WSPM"])),
    }
    weather = fills(data, WEATHER, "wd=angle,RAIN=amount")
    print_wind(straight | vectors | weather, hidden["wd"])
    print_rain(straight | weather, hidden["RAIN"])
    print_run(straight | fills(data, ["run"], "total"), hidden["run"], data["station"])


if __name__ == "__main__":
    main()
