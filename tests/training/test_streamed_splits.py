"""What a split holds out in a Dataset's sample, training sees in none of its series."""

import numpy as np
import pandas as pd
import pytest
from torch.utils.data import Subset

from hpfilter_train.data import CloudSplit, DateSplit, TimeSplit
from hpfilter_train.training import ReconstructionData, streaming

DAYS = pd.date_range("2020-01-01", periods=120, freq="3D")


def item(kind, number):
    """Each value tells its date: it is the date's place in DAYS."""
    places = np.arange(0 if kind in ("array", "dated") else number % 4, len(DAYS), dtype=float)
    if kind == "array":
        return places
    if kind == "own times":
        return {"values": places, "times": 7 * places}
    dates = pd.date_range("2000-01-01", periods=len(DAYS), freq="MS") if kind == "monthly" else DAYS
    return pd.Series(places, dates[places.astype(int)], name="place")


@pytest.mark.parametrize(
    ("kind", "split"),
    [
        ("array", DateSplit()),
        ("own times", CloudSplit()),
        ("later start", DateSplit(every=4, offset=1)),
        ("later start", DateSplit(every=3, months=2)),
        ("monthly", DateSplit()),
        ("dated", TimeSplit(train_months=6, validation_months=3, window=10)),
    ],
)
def test_no_training_batch_shows_a_held_out_date(monkeypatch, kind, split):
    monkeypatch.setattr(streaming, "SAMPLE_CELLS", 100)
    dataset = Subset([item(kind, number) for number in range(60)], range(60))
    data = ReconstructionData(dataset, split=split, window=120, batch_size=4, normalize="none", kind="plain")
    held_out = {place for part in (data.task.validation, data.task.test) for place in part.target[part.hidden]}
    batches = [data.train_dataloader().dataset[index] for index in range(6)]
    streamed = [batch for batch in batches if batch["series"].min() >= streaming.FEWEST_SAMPLED]
    seen = {place for batch in batches for place in batch["target"][batch["observed"] | batch["hidden"]].tolist()}
    assert streamed
    assert len(seen) > 30
    assert len(held_out) > 30
    assert not seen & held_out
