"""A user's own Dataset: masks, covariates and further keys in its items, and workers that read it."""

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset, IterableDataset, Subset, get_worker_info

from hpfilter_train.data import SeriesSplit
from hpfilter_train.errors import InputError
from hpfilter_train.training import HiddenLoss, ReconstructionData, ReconstructionModule, streaming

SMALL = {"window": 16, "batch_size": 4, "steps_per_epoch": 12, "normalize": "none", "split": SeriesSplit()}
MASKED_OUT = 777


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr(streaming, "SAMPLE_CELLS", 3000)


class Labelled(Dataset):
    """Each value tells its item and its step."""

    def __init__(self, count, **changes):
        self.count, self.changes = count, changes

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        step = torch.arange(14 + index % 20)
        mask = step % 5 != 2
        values = (index + step / 100).where(mask, MASKED_OUT)
        return {"values": values, "mask": mask, "covariates": -step, "label": index, "stage": step} | self.changes


class Passing(IterableDataset):
    def __init__(self, shares_itself):
        self.shares_itself = shares_itself

    def __iter__(self):
        worker = get_worker_info() if self.shares_itself else None
        indices = range(200) if worker is None else range(worker.id, 200, worker.num_workers)
        return (Labelled(200)[index] for index in indices)


def assert_belongs_together(batch):
    cells = (batch["observed"] | batch["hidden"])[..., 0]
    step = batch["stage"]
    real = torch.arange(step.shape[1]) < batch["lengths"][:, None]
    assert not cells[~real | (step % 5 == 2)].any()
    torch.testing.assert_close(batch["target"][..., 0][cells], (batch["label"][:, None] + step / 100)[cells])
    assert batch["covariates"][..., 0].equal(-step.float())


@pytest.mark.parametrize("count", [20, 80], ids=["in memory", "streamed"])
def test_the_mask_the_covariates_and_further_keys_reach_the_loss_with_their_series(count):
    labels = set()

    class Checking(HiddenLoss):
        def forward(self, values, batch):
            assert_belongs_together(batch)
            labels.update(batch["label"].tolist())
            return super().forward(values, batch)

    data = ReconstructionData(Labelled(count), **SMALL)
    assert data.profile.covariate_names == ("covariate0",)
    module = ReconstructionModule.for_data(data)
    module.loss = Checking()
    for batch in data.train_dataloader():
        module.loss_on(batch)
    assert len(labels) > 8
    assert bool(labels - set(data.task.windows.series.ids)) == (count == 80)


def test_covariates_are_sorted_by_time_with_the_values():
    times = np.arange(30)[::-1]
    items = [{"values": times + 0.5, "times": times, "covariates": np.c_[times, -times]}] * 3
    (batch,) = ReconstructionData(Subset(items, range(3)), normalize="none").predict_dataloader()
    assert batch["values"][0, :2, 0].tolist() == [0.5, 1.5]
    assert batch["covariates"][0, 2].tolist() == [2, -2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": 1}, "'target' is, or is too like"),
        ({"time": 1}, "'time' is, or is too like"),
        ({"label": "wheat"}, "'label' holds no numbers"),
        ({"values": np.ones(9), "mask": np.full(9, 4)}, "True or 1 where observed"),
        ({"covariates": np.ones(3)}, r"covariates has shape \[3\]"),
    ],
)
def test_an_item_that_cannot_be_used_is_named(changes, message):
    with pytest.raises(InputError, match=rf"Item \d+ of the Dataset.*{message}"):
        ReconstructionData(Labelled(20, **changes))


def test_further_keys_that_would_not_line_up_are_refused():
    item = {"values": np.arange(30.0), "label": 1}
    with pytest.raises(InputError, match="differ in their further keys"):
        ReconstructionData(Subset([item, item | {"label": [1, 2]}], range(2)))
    with pytest.raises(InputError, match="rising times"):
        ReconstructionData(Subset([item | {"times": -np.arange(30), "stage": np.arange(30)}], range(1)))


def test_workers_give_the_same_batches_from_a_dataset():
    alone, shared = (ReconstructionData(Labelled(80), num_workers=count, **SMALL) for count in (0, 2))
    torch.testing.assert_close(list(shared.train_dataloader()), list(alone.train_dataloader()))


@pytest.mark.parametrize("shares_itself", [False, True])
def test_workers_go_through_an_iterable_without_repeats_or_omissions(shares_itself):
    data = ReconstructionData(Passing(shares_itself), num_workers=2, **SMALL)
    loader = data.train_dataloader()
    labels = [label for _ in range(5) for batch in loader for label in batch["label"].tolist()]
    assert len(set(labels[:96])) == 96
    assert set(labels) == set(range(min(labels), 200))
