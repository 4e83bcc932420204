"""A training step waits for the device once for the loss guard, and once more if it logs."""

from dataclasses import replace

import pytest
import torch

from hpfilter_train.data.batch import to_device
from hpfilter_train.models import DirectHead
from hpfilter_train.models.features import with_features
from hpfilter_train.models.reconstructor import example_batch
from hpfilter_train.training.parts import CONFIGS
from tests.gpu.stand_in import DEVICE
from tests.gpu.waits import STEPS, Notebook, on_gpu, on_stand_in, small_data, waits_in_steps

# SciPy or CuPy factorises for the seasonal head, on the CPU. The others share the code of `prior`.
LEFT_OUT = {"seasonal", "alpha", "constant", "none", "paper", "series", "weights"}
HEADS = sorted({path.stem for path in (CONFIGS / "head").glob("*.yaml")} - LEFT_OUT)
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=NO_GPU)])
def counting(request):
    on_cuda = request.param == "cuda"
    with on_gpu() if on_cuda else on_stand_in() as found:
        yield torch.device("cuda", 0) if on_cuda else DEVICE, found


@pytest.mark.parametrize("head", HEADS)
def test_a_step_that_logs_waits_twice(counting, head):
    logger = Notebook()
    waits = waits_in_steps(*counting, logger, head=head)
    assert len(waits) == 2 * STEPS, waits
    assert logger.rows[0].keys() >= {"train/step_loss", "train/grad_norm", "train/lr"}


def test_a_step_without_a_logger_waits_once_with_all_that_sensors_and_records_add(counting):
    waits = waits_in_steps(*counting, False, ("cycles", "stations", "position"), head="coupled")
    assert len(waits) == STEPS, waits


class ImpatientHead(DirectHead):
    def forward(self, encoded, batch):
        batch["values"].sum().item()
        batch["values"][batch["observed"]]
        torch.tensor(1.0, device=encoded.device)
        torch.ones(3).to(encoded.device, non_blocking=True)
        return super().forward(encoded, batch)


def test_the_stand_in_counts_each_kind_of_wait():
    with on_stand_in() as found:
        waits = waits_in_steps(DEVICE, found, False, head=ImpatientHead)
    assert len(waits) == 5 * STEPS, waits


def test_seasonal_features_do_not_wait(counting):
    device, found = counting
    profile = replace(small_data().profile, seasonal=True)
    with_features(to_device(example_batch(profile, 2, 20), device), profile)
    assert found == []
