"""The code examples of the pages on training, models and extending, with the default experiments."""

import re
import runpy
import shlex
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from hydra import compose, initialize_config_dir
from lightning.pytorch import LightningModule, Trainer
from omegaconf import OmegaConf

from hpfilter_train import InputError, load_model
from hpfilter_train.cli.main import _parse
from hpfilter_train.cli.train import main
from hpfilter_train.models import SmoothingHead
from hpfilter_train.training import GuardError, ReconstructionData, ReconstructionModule
from hpfilter_train.training.module import check_without_data
from hpfilter_train.training.parts import CONFIGS
from tests.helpers import ROOT, arguments, cube, hpfilter, station

pytestmark = pytest.mark.usefixtures("without_plots")
TINY = ["trainer.max_steps=1", "data.blend_rounds=0", "hydra.run.dir=run"]
DATA = {"sentinel2": "data.max_series=12", "sensors": "data.path=station.csv", "records": "data.max_series=30"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(), re.DOTALL)


def commands(page, program):
    """The words that follow the `program`, a pattern, in each of the page's commands."""
    found = re.findall(rf"{program} (.*)", "".join(blocks(page, "sh")))
    return [shlex.split(words, comments=True) for words in found]


def train_briefly(words, *overrides):
    """A stored config is brief already."""
    if "--config-name" in words:
        return main(words)
    flags = words[:2] if "--config-dir" in words else []
    return main([*flags, *arguments(*words[len(flags) :], *TINY, *overrides)])


@pytest.fixture(autouse=True)
def _own_files(tmp_path, monkeypatch):
    for block in blocks("extending", "(?:python|yaml)"):
        path = tmp_path / re.search(r"^# (my\S+)", block, re.MULTILINE)[1]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block)
    station(200).to_csv(tmp_path / "station.csv", index=False)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield
    sys.modules.pop("my_parts", None)


def test_the_own_experiment_runs_and_loads_only_with_trust(capsys):
    words, _ = commands("extending", "hpfilter-train")
    assert train_briefly(words) == 0
    assert "Validation MAE" in capsys.readouterr().out
    with pytest.raises(InputError, match="--trust my_parts"):
        load_model("run")


@pytest.mark.parametrize("experiment", DATA)
def test_the_own_encoder_loss_and_callback_run_with_each_default_experiment(experiment, capsys):
    _, words = commands("extending", "hpfilter-train")
    own = [f"experiment={experiment}", DATA[experiment], "+callbacks.announce._target_=my_parts.Announce"]
    assert train_briefly(words, *own) == 0
    assert "Validation MAE" in capsys.readouterr().out
    assert type(load_model("run", trust="my_parts").network.encoder).__name__ == "StepEncoder"


def test_the_own_loss_draws_alpha_toward_one():
    data = ReconstructionData(station(200), window=24, batch_size=2)
    module = ReconstructionModule.for_data(data, head=partial(SmoothingHead, orders=[2]))
    batch = next(iter(data.train_dataloader()))
    base = module.network.head.alphas[0].base
    module.loss_on(batch).backward()
    plain, base.grad = base.grad, None
    module.loss = runpy.run_path("my_parts.py")["AlphaLoss"](visible=0.02)
    module.loss_on(batch).backward()
    # The derivative of 0.1 · mean(log² alpha) at alpha = 0.5, for each of three channels.
    np.testing.assert_allclose(
        base.grad - plain, 0.1 * 2 * np.log(0.5) * module.network.head.alphas[0].PACE / 3, rtol=1e-3
    )


def test_another_encoder_gets_the_experiment_s_settings_that_it_takes_and_all_of_the_command_s(capsys):
    sensors = ["experiment=sensors", DATA["sensors"], "encoder=gru"]
    assert train_briefly(sensors, "encoder.growth=2") == 1
    assert "growth" in capsys.readouterr().err
    assert train_briefly(sensors) == 0
    assert load_model("run").config["encoder"]["dropout"] == 0.1


def test_the_commands_that_use_a_model_fill(station_run):
    for words in commands("models", "hpfilter"):
        run = station_run
        if "--samples" in words:
            run = "run"
            assert train_briefly(["experiment=variational", "data=sensors", DATA["sensors"]]) == 0
        assert hpfilter(*(run if word == "RUN" else word for word in words)) == 0
        assert pd.read_csv(words[2])[["temp", "rh"]].notna().all(axis=None)


class ChannelsFirst(LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Conv1d(3, 1, 1)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def test_the_python_examples_of_training_run(monkeypatch):
    monkeypatch.setattr("lightning.pytorch.Trainer", partial(Trainer, max_steps=1, accelerator="cpu", logger=False))
    names = {"frame": station(200)}
    for block in blocks("training", "python"):
        exec(block, names)
    assert names["filled"].notna().all(axis=None)
    series = torch.randn(8, 3, 50, generator=torch.Generator().manual_seed(0)) + torch.tensor([0, 0, 100])[:, None]
    with pytest.raises(GuardError, match="Channel 2 of 'input' is not normalised"):
        names["trainer"].fit(ChannelsFirst(), torch.utils.data.DataLoader(series, 8))


def test_the_commands_of_training_run():
    """Sweeps and ranks have tests of their own, and take long to start. Here their first job's config is checked."""
    cube((40, 4, 3)).to_netcdf("cube.nc")
    for seed, site in enumerate("abcd"):
        cube((40, 4, 3), seed).drop_vars("SCL").to_netcdf(f"{site}.nc")
    for number, words in enumerate(commands("training", r"train\.py")):
        if "-m" in words or "trainer=ddp" in words:
            first = [word if "[" in word else word.partition(",")[0] for word in words if word != "-m"]
            with initialize_config_dir(str(CONFIGS), version_base="1.3"):
                check_without_data(OmegaConf.to_container(compose("train", first)))
        else:
            words = ["run0" if word == "RUN" else word for word in words]
            few = [DATA["sentinel2"]] if "experiment=sentinel2" in words else []
            assert train_briefly(words, *few, f"hydra.run.dir=run{number}") == 0
    for words in commands("training", "hpfilter"):
        assert _parse(words).handler
