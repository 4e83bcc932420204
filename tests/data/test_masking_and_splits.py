import numpy as np
import pytest

from hpfilter_train import data
from hpfilter_train.data.own_gaps import runs_of
from hpfilter_train.data.splits import hold_out
from hpfilter_train.io.loaders import SENTINEL2
from hpfilter_train.training import ReconstructionData

MASKINGS = [data.CellMasking, data.DateMasking, data.RunMasking, data.DateRunMasking, data.MixedMasking]


@pytest.mark.parametrize("kind", MASKINGS)
def test_a_masking_hides_its_share_of_the_observed_cells_only(kind):
    rng = np.random.default_rng(0)
    observed = rng.random((300, 120, 3)) < 0.7
    hidden = kind(0.25)(observed, rng)
    assert not (hidden & ~observed).any()
    assert hidden.sum() / observed.sum() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("kind", [data.DateMasking, data.DateRunMasking])
def test_dates_are_hidden_in_all_channels(kind):
    hidden = kind(0.3)(np.ones((20, 50, 4), bool), np.random.default_rng(0))
    assert (hidden.any(2) == hidden.all(2)).all()


def test_training_masks_are_fresh_and_never_show_the_hidden_value():
    loader = ReconstructionData(data.make_synthetic(1, 50), masking="cells", batch_size=1).train_dataloader()
    first, second, *_ = loader
    loader.sampler.set_epoch(1)
    assert not first["hidden"].equal(next(iter(loader))["hidden"])
    assert not first["hidden"].equal(second["hidden"])
    assert not first["values"][first["hidden"]].any()
    assert not (first["hidden"] & first["observed"]).any()


@pytest.mark.parametrize("kind", [data.OwnGapMasking, data.CloudMasking])
@pytest.mark.parametrize("length", [3, 40])
def test_training_masks_copy_the_gaps_of_the_whole_file(kind, length):
    """These outages are so rare that a window would seldom show one."""
    observed = np.ones((1, 20_000, 3), bool)
    observed[:, np.arange(20_000) % 2000 >= 2000 - length] = False
    hidden = kind(0.1).for_data(observed)(np.ones((2000, 96, 3), bool), np.random.default_rng(0))
    assert hidden.mean() == pytest.approx(0.1, abs=0.015)
    *_, lengths = runs_of(hidden.all(axis=2, keepdims=True))
    assert np.bincount(lengths, lengths).argmax() == length
    assert hidden.all(axis=2).mean() > 0.07


def test_workers_draw_the_same_batches():
    series = data.make_synthetic(2, 50)
    alone, with_workers = (ReconstructionData(series, steps_per_epoch=3, num_workers=count) for count in (0, 2))
    for one, other in zip(alone.train_dataloader(), with_workers.train_dataloader(), strict=True):
        assert all(one[key].equal(other[key]) for key in one)


@pytest.mark.parametrize("divide", [data.DateSplit(), data.DateSplit(months=3), data.CellSplit()])
def test_a_split_puts_each_observation_in_one_part(divide):
    series = data.make_synthetic(20, 200)
    split = divide(series)
    assert (split.train.observed.astype(int) + split.validation.hidden + split.test.hidden == series.observed).all()
    assert not (split.validation.series.observed & split.test.hidden).any()


def test_held_out_acquisitions_are_hidden_from_every_pixel():
    split = data.DateSplit(offset=2)(data.load_sentinel2(30))
    assert not split.train.observed[:, 2::5].any()
    assert not split.train.observed[:, 4::5].any()
    assert split.test.hidden[:, 2::5].sum() == split.test.hidden.sum()


def test_the_bundled_cube_is_clear_where_its_classes_say():
    series = data.load_sentinel2()
    assert series.values.shape == (2500, 140, 4)
    assert series.channels == ("B3", "B4", "B8A", "B11")
    with np.load(SENTINEL2) as stored:
        assert not series.observed.any(2).T.ravel()[~np.isin(stored["scl"], [4, 5, 6, 7]).ravel()].any()


def test_windows_hold_each_hidden_cell_once():
    series = data.make_synthetic(3, 101)
    holdout = hold_out(series, np.random.default_rng(0).random(series.values.shape) < 0.3)
    windows = holdout.in_windows(24)
    np.testing.assert_array_equal(np.sort(windows.target[windows.hidden]), np.sort(holdout.target[holdout.hidden]))


@pytest.mark.parametrize("split", [data.DateSplit(), data.CloudSplit()], ids=["dates", "clouds"])
@pytest.mark.parametrize("missing", range(5))
def test_gaps_that_recur_with_the_turns_leave_dates_to_hold_out(split, missing):
    series = data.make_synthetic(series=4, length=50, gaps=0)
    series.values[:, missing::5] = np.nan
    parts = split(series)
    validation, test = (part.hidden.any(axis=(0, 2)) for part in (parts.validation, parts.test))
    assert 8 <= validation.sum() <= 10
    assert 8 <= test.sum() <= 10
    assert not (validation & test).any()


def test_the_copies_of_a_file_s_gaps_never_fall_on_the_gaps_themselves():
    observed = np.random.default_rng(0).random((1, 60, 200)) > 0.15
    shares = [data.OwnGapMasking(0.06)(observed, np.random.default_rng(seed)).mean() for seed in range(300)]
    assert min(shares) > 0.02
