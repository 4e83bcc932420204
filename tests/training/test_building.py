"""Config sections become objects."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from hpfilter_train.building import build
from hpfilter_train.errors import InputError
from hpfilter_train.models import SmoothingHead
from hpfilter_train.training.optimization import build_optimizer
from tests.helpers import station

HOLDER = f"{__name__}.hold"


def hold(*args, **options):
    return SimpleNamespace(args=args, **options)


def test_hydra_s_own_keys_work():
    activation = {"_target_": "torch.nn.LeakyReLU", "_partial_": True, "negative_slope": 0.5}
    layers = [{"_target_": "torch.nn.Linear", "_args_": [2, 3]}]
    built = build("encoder", {"_target_": HOLDER, "_args_": ["own"], "activation": activation, "layers": layers}, 7)
    assert built.args == (7, "own")
    assert built.activation()(torch.tensor(-2.0)) == -1
    assert type(built.layers) is list
    assert built.layers[0].weight.shape == (3, 2)
    assert build("encoder", {"_target_": HOLDER, "_recursive_": False, "layers": layers}).layers == layers


def test_a_partial_is_completed_by_what_the_run_gives():
    loss = build("loss", {"_target_": "torch.nn.functional.huber_loss", "_partial_": True, "delta": 0.5})
    assert loss(torch.zeros(1), torch.ones(1)) == 0.375
    optimizer = build_optimizer({"_target_": "torch.optim.SGD", "_partial_": True, "lr": 0.25}, nn.Linear(1, 1))
    assert optimizer.param_groups[0]["lr"] == 0.25


@pytest.mark.parametrize("text", ["${oc.env:HOME}", "cost in ${", "\\${a}", "???"])
def test_text_stays_text(text):
    inner = {"_target_": HOLDER, "name": text}
    built = build("data", {"_target_": HOLDER, "path": text, "channels": [text], "kind": {text: text}, "inner": inner})
    assert (built.path, built.channels, built.kind, built.inner.name) == (text, [text], {text: text}, text)


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        ({"_target_": "torch.nn.Dropout", "p": 7}, r"between 0 and 1.* at encoder\.inner"),
        ({"_target_": "torch.nn.Dropin"}, r"torch\.nn\.Dropin.* at encoder\.inner"),
        ({"_target_": "hpfilter_train.training.LossGuard", "action": "panic"}, "^action is 'panic'"),
    ],
)
def test_a_mistake_in_a_nested_section_is_named(inner, message):
    with pytest.raises(InputError, match=message):
        build("encoder", {"_target_": HOLDER, "inner": inner})


def test_a_fill_without_a_model_does_not_import_hydra(tmp_path):
    station(60).to_csv(tmp_path / "in.csv", index=False)
    script = (
        "import sys; from hpfilter_train.cli.main import main\n"
        "assert main(['fill', 'in.csv', 'out.csv']) == 0; assert 'hydra' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_weight_decay_spares_vectors_and_what_a_module_names():
    model = nn.ModuleDict({"head": SmoothingHead(4, 2), "own": nn.Linear(2, 2)})
    model["own"].database = nn.Parameter(torch.ones(2, 2))
    decayed, spared = build_optimizer({"_target_": "torch.optim.AdamW", "weight_decay": 0.1}, model).param_groups
    names = {parameter: name for name, parameter in model.named_parameters()}
    assert (decayed["weight_decay"], spared["weight_decay"]) == (0.1, 0)
    assert {"own.weight", "own.database"} <= {names[parameter] for parameter in decayed["params"]}
    assert {names[parameter].rpartition(".")[2] for parameter in spared["params"]} == {"base", "bias"}
