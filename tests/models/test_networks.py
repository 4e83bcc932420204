from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from torch._subclasses.fake_tensor import FakeTensorMode

from hpfilter_train.data import make_synthetic
from hpfilter_train.data.batch import to_batch
from hpfilter_train.data.profile import YEAR, Profile
from hpfilter_train.methods.linear import interpolate
from hpfilter_train.models import SeasonalHead
from hpfilter_train.models.reconstructor import Reconstructor, example_batch
from hpfilter_train.training import HiddenLoss
from tests.helpers import ROOT

ENCODERS, HEADS = (sorted(path.stem for path in (ROOT / "configs" / group).iterdir()) for group in ("encoder", "head"))
PAIRS = [*((encoder, "prior") for encoder in ENCODERS), *(("conv", head) for head in HEADS), ("gru", "variational")]
SERIES = make_synthetic(3, 90, 2)
PROFILE = Profile.fit(replace(SERIES, covariates=SERIES.values[..., :1], covariate_names=("radar",)), 90)


def network(encoder, head):
    """With weights far from their start, where the head would ignore the encoder."""
    torch.manual_seed(0)
    names = {"encoder": encoder, "head": head}
    model = Reconstructor(
        {key: yaml.safe_load((ROOT / "configs" / key / f"{names[key]}.yaml").read_text()) for key in names}, PROFILE
    )
    for parameter in model.parameters():
        parameter.data += 0.03 * torch.randn_like(parameter)
    return model.eval()


def scored(batch):
    hidden = batch["observed"] & (torch.arange(batch["values"].shape[1]) % 4 == 1)[:, None]
    visible = batch["observed"] & ~hidden
    return batch | {
        "target": batch["values"],
        "hidden": hidden,
        "observed": visible,
        "values": batch["values"] * visible,
    }


@pytest.mark.parametrize(("encoder", "head"), PAIRS)
def test_padding_and_neighbours_in_the_batch_change_nothing(encoder, head):
    model, lengths = network(encoder, head), np.array([90, 61, 2])
    values = np.where(np.arange(90)[:, None] < lengths[:, None, None], SERIES.values, np.nan).astype(np.float32)
    padded = replace(SERIES, values=values, covariates=values[..., :1], lengths=lengths)
    together = model(to_batch(padded)).values
    for row, length in enumerate(lengths):
        alone = model(to_batch(padded.cut(np.array([row]), np.arange(length)[None]))).values
        torch.testing.assert_close(together[row, :length], alone[0], atol=2e-4, rtol=0)


@pytest.mark.parametrize(("encoder", "head"), PAIRS)
def test_an_empty_channel_gives_finite_values_and_gradients(encoder, head):
    model, batch = network(encoder, head).train(), example_batch(PROFILE, 3, 30)
    batch["observed"][0, :, 1] = batch["observed"][1] = False
    result = model(batch := scored(batch))
    (HiddenLoss()(result.values, batch) if result.loss is None else result.loss).backward()
    assert result.values.isfinite().all()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters() if parameter.grad is not None)


class WithoutDeviceGuard(torch.overrides.TorchFunctionMode):
    """These methods ask for a CUDA device guard, which a CPU build of torch lacks even for fake tensors."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ not in ("__getitem__", "contiguous", "__invert__", "new_tensor") or not args[0].is_cuda:
            return function(*args, **kwargs or {})
        result = function(torch.empty(args[0].shape, dtype=args[0].dtype), *args[1:])
        return torch.empty(result.shape, dtype=result.dtype, device=args[0].device)


@pytest.mark.parametrize(("encoder", "head"), [pair for pair in PAIRS if pair[1] != "seasonal"])
def test_every_tensor_but_the_lengths_follows_the_input_s_device(encoder, head, monkeypatch):
    model, batch = network(encoder, head).train().requires_grad_(False), scored(example_batch(PROFILE, 3, 30))

    # Packing reads the lengths and cuDNN runs the GRU; neither works on fake tensors.
    def pack(state, lengths, **_):
        assert lengths.device.type == "cpu"
        return state

    monkeypatch.setattr("hpfilter_train.models.recurrent.pack_padded_sequence", pack)
    monkeypatch.setattr("hpfilter_train.models.recurrent.pad_packed_sequence", lambda state, **_: (state, None))
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(torch.nn.GRU, "forward", lambda _, state: (state, None))
    with FakeTensorMode(), WithoutDeviceGuard(), torch.no_grad():

        def fake(tensor, device="cuda"):
            return torch.empty(tensor.shape, dtype=tensor.dtype, device=device)

        weights = {name: fake(tensor) for name, tensor in [*model.named_parameters(), *model.named_buffers()]}
        inputs = {name: fake(tensor, "cpu" if name == "lengths" else "cuda") for name, tensor in batch.items()}
        result = torch.func.functional_call(model, weights, (inputs,))
    assert result.values.device.type == "cuda"


def test_covariates_change_the_reconstruction_but_are_not_in_it():
    model, batch = network("conv", "prior"), example_batch(PROFILE, 2, 30)
    first, second = model(batch).values, model(batch | {"covariates": -batch["covariates"]}).values
    assert first.shape == batch["values"].shape
    assert (first - second).abs().max() > 0.01


def test_linear_interpolation_matches_numpy():
    found = interpolate(to_batch(SERIES)).numpy()
    for row, channel in np.ndindex(3, 2):
        seen = SERIES.observed[row, :, channel]
        expected = np.interp(SERIES.times, SERIES.times[seen], SERIES.values[row, seen, channel])
        np.testing.assert_allclose(found[row, :, channel], expected)


@pytest.mark.parametrize("kind", ["l1", "l2", "huber"])
def test_a_nan_target_outside_the_mask_changes_neither_loss_nor_gradient(kind):
    batch = scored(example_batch(PROFILE, 2, 30))
    values = torch.randn_like(batch["values"]).requires_grad_()
    spoiled = batch | {"target": batch["target"].where(batch["hidden"], torch.nan)}
    clean, found = (HiddenLoss(kind)(values, one) for one in (batch, spoiled))
    reference = {"l1": torch.nn.L1Loss, "l2": torch.nn.MSELoss, "huber": torch.nn.HuberLoss}[kind]()
    torch.testing.assert_close(found, reference(values[batch["hidden"]], batch["target"][batch["hidden"]]))
    assert torch.autograd.grad(clean, values)[0].equal(torch.autograd.grad(found, values)[0])


def test_the_seasonal_head_takes_a_missing_summer_from_the_other_years():
    days = torch.arange(0, 4 * YEAR, 8, dtype=torch.float64)[None]
    truth = torch.cos(2 * torch.pi * days / YEAR).float()[..., None]
    observed = ((days - 1.5 * YEAR).abs() > 110)[..., None]
    batch = {"values": truth * observed, "observed": observed, "days": days, "times": days / 8}
    batch["lengths"] = torch.tensor([days.shape[1]])
    fit = SeasonalHead(4, 1)(torch.zeros(1, days.shape[1], 4), batch).values
    assert (fit - truth).abs().max() < 0.15 < 1 < (interpolate(batch) - truth).abs().max()
