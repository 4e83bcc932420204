"""A short Lightning training, with neither Hydra nor wandb."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback, Trainer

from hpfilter_train.data import DateSplit, make_synthetic
from hpfilter_train.solver import reweighted_smooth
from hpfilter_train.training import LossGuard, NormalizationGuard, ReconstructionData, ReconstructionModule

ROOT = Path(__file__).parents[2]


def losses_on(accelerator, head="auto"):
    data = ReconstructionData(make_synthetic(32), masking="dates", split=DateSplit(), batch_size=8, steps_per_epoch=10)
    losses = []

    class Record(Callback):
        def on_train_batch_end(self, trainer, module, outputs, *_):
            losses.append(float(outputs["loss"]))

    torch.manual_seed(0)
    callbacks = [NormalizationGuard(), LossGuard(), Record()]
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(accelerator=accelerator, devices=1, max_epochs=2, callbacks=callbacks, **quiet)
    trainer.fit(ReconstructionModule.for_data(data, head=head, loss="l2", optimizer="sgd", seed=0), data)
    return losses


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("head", ["auto", "coupled"])
def test_losses_on_cuda_match_the_cpu(head):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert losses_on("gpu", head) == pytest.approx(losses_on("cpu", head), rel=2e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_reweighting_on_cuda_works_with_deterministic_algorithms():
    y, times = torch.randn(3, 50, dtype=torch.float64), torch.rand(3, 50, dtype=torch.float64).add(1).cumsum(1)
    torch.use_deterministic_algorithms(True)
    try:
        found = reweighted_smooth(y.cuda(), times=times.cuda()).fit
    finally:
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(found.cpu(), reweighted_smooth(y, times=times).fit, rtol=1e-4, atol=1e-4)


def test_the_gpu_check_needs_neither_hydra_nor_wandb():
    script = (
        "import sys; sys.modules.update(hydra=None, omegaconf=None, wandb=None)\n"
        "from benchmarks import gpu_speed\n"
        "from tests.gpu import every_kernel, test_training, test_waits\n"
        "assert gpu_speed.series_per_second('coupled', 8, 'cpu', 2) > 0\n"
        "assert every_kernel.launch_all('cpu')\n"
        "print(len(test_training.losses_on('cpu')))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split()[-1:] == ["20"], done.stderr
