import numpy as np
import pytest

from hpfilter_train.data.quantities import Kind
from hpfilter_train.data.series import dated_series
from hpfilter_train.methods.screening.rules import Rules

STEPS = np.arange(960)
CYCLE = np.sin(2 * np.pi * STEPS / 24)


def noise(size, seed=0):
    return np.random.default_rng(seed).normal(0, size, len(STEPS))


def rejected(*columns, kind=Kind.PLAIN):
    """The steps that the first column loses."""
    series = dated_series(np.stack(columns)[..., None], STEPS.astype("datetime64[h]"), ("level",))
    return np.flatnonzero(Rules((kind,), spikes=True, stuck=True)(series)[0]).tolist()


REAL = {
    "step": 10.0 * (STEPS > 400) + noise(0.1),
    "peak": 10 * np.exp(-0.5 * (STEPS - 400.0) ** 2) + noise(0.05),
    "flood": np.where(STEPS >= 400, 10 * 0.5 ** np.abs(STEPS - 400), 0) + noise(0.05),
    "daily peak": 10.0 * (STEPS % 24 == 8) + noise(0.1),
    "rain": np.where(noise(1) > 1.5, np.exp(noise(1.5, seed=1)), 0).round(1),
    "nights": (800 * CYCLE + noise(10)).clip(0),
    "nights with an offset": np.where(CYCLE > -0.1, 800 * CYCLE + noise(10), -1.5),
    "saturation": (70 + 10 * CYCLE + 60 * np.exp(-(((STEPS - 400) / 30) ** 2)) + noise(1)).clip(0, 100).round(),
    "coarse reading": (5 * np.sin(STEPS / 100) + noise(0.1)).round(),
    "setpoint": np.repeat([21, 18, 21.5, 16, 19, 20], [100, 60, 300, 200, 150, 150]).astype(float),
    "flood at the end": np.where(STEPS >= 957, 10 * 0.5 ** (959.0 - STEPS), 0) + noise(0.05),
    "reset at the end": (STEPS + 1) % 120 + noise(0.1),
    "daily peak of two hours": 10.0 * (STEPS % 24 >= 22) + noise(0.1),
    "wide peak": 10 * np.exp(-0.5 * (STEPS - 400.5) ** 2) + noise(0.05),
    "constant": np.full(len(STEPS), 3.3),
    "empty": np.full(len(STEPS), np.nan),
}


@pytest.mark.parametrize("name", REAL)
def test_real_features_are_kept(name):
    assert rejected(REAL[name]) == []


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (-1e3, 1e7)])
def test_faults_are_found_in_any_units_and_beside_any_other_series(scale, offset):
    values = CYCLE + noise(0.05)
    values[[100, 102, 700]] += [2, 3, -2]
    values[300:312] = values[300]
    assert rejected(values * scale + offset, 50 * noise(1)) == [100, 102, *range(300, 312), 700]


@pytest.mark.parametrize(
    "faults",
    [
        {100: 5, 101: 5},
        {100: 50, 101: 4},
        {100: 3, 101: 5},
        {100: 5, 101: -5},
        {100: 5, 101: 5, 104: 5, 105: 5},
        {0: 3, 959: -3},
        {0: 5, 1: 5, 958: 5, 959: 5},
        {957: 5, 959: 5},
        {958: 5},
        {1: 5},
    ],
    ids=str,
)
def test_wild_readings_are_found_in_pairs_and_at_the_ends(faults):
    values = CYCLE + noise(0.05)
    values[list(faults)] += list(faults.values())
    assert rejected(values, CYCLE + 40) == list(faults)


def test_rain_loses_only_a_negative_spike():
    values = REAL["rain"].copy()
    values[[200, 500]] = 40, -40
    assert rejected(values) == [500]


def test_the_scale_is_local():
    values = noise(1) * np.where(STEPS < 480, 0.3, 2)
    values[200], values[700] = 3, 3
    assert rejected(values) == [200]


def test_sunlight_is_screened_though_it_is_an_amount_like_rain():
    values = REAL["nights"].copy()
    values[102] += 1500
    assert rejected(values, kind=Kind.AMOUNT) == [102]


@pytest.mark.parametrize("kind", [Kind.CODE, Kind.HELD])
def test_codes_and_held_values_are_left_alone(kind):
    values = CYCLE + noise(0.05)
    values[100], values[300:340] = 9, 0.5
    assert rejected(values, kind=kind) == []
