"""What each part of a smoothing head is for."""

import numpy as np
import pytest
import torch

from hpfilter_train.data import CellMasking
from hpfilter_train.data.batch import to_batch
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series, Step
from hpfilter_train.models import SmoothingHead
from hpfilter_train.models.reconstructor import Reconstructor
from hpfilter_train.training import HiddenLoss
from hpfilter_train.training.parts import built_in
from hpfilter_train.training.step import mask_batch, reconstruction_loss
from tests.models.test_networks import HEADS

STEPS = 48


def as_series(values):
    channels = tuple("ab"[: values.shape[2]])
    dates = (np.datetime64("2020-01") + np.arange(STEPS)).astype("datetime64[s]")
    return Series(values.astype(np.float32), np.arange(float(STEPS)), Step(1, "months"), channels, dates)


def trained(head, draw, steps):
    """`draw` makes new values from a generator."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    config = {"encoder": built_in("encoder", "conv") | {"width": 16, "depth": 3}, "head": built_in("head", head)}
    network = Reconstructor(config, Profile.fit(as_series(draw(rng)), STEPS))
    optimizer = torch.optim.Adam([weight for weight in network.parameters() if weight.requires_grad], 0.01)
    for _ in range(steps):
        masked = mask_batch(to_batch(as_series(draw(rng))), CellMasking(0.2), rng)
        optimizer.zero_grad()
        reconstruction_loss(masked, network, HiddenLoss()).backward()
        optimizer.step()
    return network.eval()


def waves(rng, period, channels=1):
    return np.sin(2 * np.pi * (np.arange(STEPS)[:, None] / period + rng.random((16, 1, channels))))


@pytest.mark.parametrize("head", HEADS)
def test_training_moves_every_weight_of_the_head(head):
    heads = (trained(head, lambda rng: waves(rng, 12, 2), steps).head for steps in (0, 3))
    before, after = (dict(one.named_parameters()) for one in heads)
    assert [name for name in before if before[name].equal(after[name])] == []


def test_alpha_is_learned_high_in_noise_and_low_on_a_clean_curve():
    def draw(rng):
        return np.where(np.arange(STEPS)[:, None] < STEPS // 2, waves(rng, 12), rng.normal(size=(16, STEPS, 1)))

    alpha = trained("alpha", draw, 60)(to_batch(as_series(draw(np.random.default_rng(1))))).parts["alpha"].log()
    assert alpha[:, 28:44].mean() > alpha[:, 4:20].mean() + np.log(10)


def test_outliers_are_given_little_weight():
    def draw(rng):
        return waves(rng, 24) + 4 * (rng.random((16, STEPS, 1)) < 0.1)

    values = draw(np.random.default_rng(1))
    weights = trained("weights", draw, 60)(to_batch(as_series(values))).parts["weights"].log()
    assert weights[values > 2].mean() < weights[values < 2].mean() - np.log(10)


def fit_of(head, values, times):
    batch = {"values": values.nan_to_num(), "observed": ~values.isnan(), "times": times[None].double()}
    blank = torch.zeros_like(values)
    batch |= {"lengths": torch.tensor([len(times)]), "level": blank, "linear": blank, "surprise": blank}
    return head(torch.zeros(1, len(times), 4), batch).values.detach().flatten()


def test_the_fit_returns_to_the_prior_in_a_long_gap():
    values = torch.full((1, 200, 1), 3.0).index_fill(1, torch.arange(20, 180), torch.nan)
    with_prior, without = (fit_of(SmoothingHead(4, 1, prior=on), values, torch.arange(200)) for on in (True, False))
    assert abs(with_prior[100]) < 0.01
    assert without[100] == pytest.approx(3, abs=0.01)


def test_empty_steps_between_the_observations_leave_a_first_order_fit_as_it_is():
    """Each penalty row is weighted by the time that it spans."""
    times, values = torch.tensor([0, 1, 7, 8, 20]), torch.tensor([0.0, 1, -1, 2, 0])
    dense = torch.full((21,), torch.nan).index_put((times,), values)
    head = SmoothingHead(4, 1, orders=[1])
    on_grid = fit_of(head, dense[None, :, None], torch.arange(21))[times]
    torch.testing.assert_close(fit_of(head, values[None, :, None], times), on_grid)


def test_huge_outputs_of_the_encoder_leave_alpha_and_the_weights_finite():
    network = trained("prior", lambda rng: waves(rng, 12), 3)
    encoded, batch = network.encode(to_batch(as_series(waves(np.random.default_rng(1), 12))))
    result = network.head(1e6 * encoded, batch)
    assert all(part.isfinite().all() and (part > 0).all() for part in (result.parts["alpha"], result.parts["weights"]))
    assert result.values.isfinite().all()
