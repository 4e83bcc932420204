import numpy as np
import pytest
import torch

from hpfilter_train.data.batch import to_batch
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series, Step
from hpfilter_train.models import CoupledHead
from hpfilter_train.models.autoregression import fit_whitened_autoregression
from hpfilter_train.models.features import with_features


def described(values):
    channels = tuple(f"c{index}" for index in range(values.shape[2]))
    series = Series(values, np.arange(float(values.shape[1])), Step(1, "units"), channels)
    return with_features(to_batch(series), Profile.fit(series, 96))


def walks(steps, channels, seed=0):
    """Of unit variance, with a memory of some ten steps."""
    values = np.random.default_rng(seed).normal(size=(steps, channels)) * 0.19**0.5
    for step in range(1, steps):
        values[step] += 0.9 * values[step - 1]
    return values


def test_the_head_minimises_its_objective_with_the_baseline_as_an_input():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    batch = described(np.where(rng.random((1, 9, 2)) < 0.3, np.nan, rng.normal(size=(1, 9, 2))))
    batch["baseline"] = torch.randn(1, 9, 2, 5, dtype=torch.float64)
    head = CoupledHead(4, 2, lags=2).double()
    for weight in head.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    encoded = torch.randn(1, 9, 4, dtype=torch.float64)
    result = head(encoded, batch)
    parts = {name: part[0].detach() for name, part in result.parts.items()}
    pull, filters = head.pull(encoded)[0].detach(), (head.start + head.mixing @ head.start + head.change)[0].detach()
    inputs = torch.cat([torch.zeros(2, 4), batch["baseline"][0, ..., :2].mT.flatten(1)])

    def objective(departures):
        """Of two steps before the series, and then its own."""
        both = torch.cat([departures, inputs], 1)
        innovations = sum(both[2 - lag : 11 - lag] @ filters[lag].T for lag in range(3))
        misfit = parts["weights"] * batch["observed"][0] * (batch["values"][0] - parts["prior"] - departures[2:]) ** 2
        pulls = (pull * departures[2:] ** 2).sum() + 0.01 * departures[:2].square().sum()
        return misfit.sum() + pulls + (parts["alpha"] * innovations**2).sum()

    zero = torch.zeros(11, 2, dtype=torch.float64)
    hessian, slope = torch.func.hessian(objective)(zero).view(22, 22), torch.func.grad(objective)(zero).flatten()
    best = -torch.linalg.solve(hessian, slope).view(11, 2)
    torch.testing.assert_close(result.values[0], parts["prior"] + best[2:])


def test_the_filters_start_at_the_data_s_autoregression():
    values = torch.tensor(walks(20_000, 1))[None]
    filters = fit_whitened_autoregression(values, values[..., :0], values == values, lags=2)
    np.testing.assert_allclose(filters.flatten(), np.array([1, -0.9, 0]) / 0.19**0.5, atol=0.04)


def test_the_untrained_head_keeps_close_to_short_smooth_series():
    truth = np.random.default_rng(0).normal(0, 0.01, (100, 30, 1)).cumsum(1) + np.linspace(-2, 2, 100)[:, None, None]
    batch, head = described(np.where(np.arange(30)[:, None] == 12, np.nan, truth).astype("f4")), CoupledHead(4, 1, 3)
    head.fit_to(batch)
    fit = head(torch.zeros(100, 30, 4), batch).values.detach().numpy()
    assert np.abs(fit - truth)[:, 12].mean() < 0.008
    assert head.start[0, 0, 0, 0] == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize("group", [6, 2], ids=["one group", "pairs"])
def test_the_untrained_head_fills_a_long_gap_from_the_channel_that_goes_with_it(group):
    """Channels 0 and 3, 1 and 4, and 2 and 5 are nearly the same."""
    truth = np.tile(walks(2000, 3), 2) + np.random.default_rng(1).normal(0, 0.05, (2000, 6))
    values = truth[None].astype(np.float32).copy()
    values[0, 500:600, 0] = np.nan
    batch, head = described(values), CoupledHead(4, 6, group=group)
    head.fit_to(batch)
    fit = head(torch.zeros(1, 2000, 4), batch).values.detach()[0, 500:600, 0]
    assert np.abs(fit.numpy() - truth[500:600, 0]).mean() < 0.15
    assert sorted(head.members.flatten().tolist()) == list(range(6))


def test_trained_filters_are_not_started_again():
    head = CoupledHead(4, 1)
    head.fit_to(described(walks(300, 1)[None].astype("f4")))
    restored = CoupledHead(4, 1)
    restored.load_state_dict(head.state_dict())
    restored.fit_to(described(walks(300, 1, seed=1)[None].astype("f4")))
    assert restored.start.equal(head.start)
    assert not restored.start.equal(CoupledHead(4, 1).start)
