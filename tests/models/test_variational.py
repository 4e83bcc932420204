"""A linear Gaussian case, whose evidence and posterior are known."""

from dataclasses import replace

import pytest
import torch
from torch.distributions import MultivariateNormal

from hpfilter_train.models import VariationalHead
from hpfilter_train.models.latent import LatentSeries, renyi_bound
from tests.solver.reference import difference_matrix

STEPS, NOISE = 12, 0.4


@pytest.fixture
def case():
    torch.manual_seed(0)
    times = (torch.rand(1, STEPS).double() + 0.5).cumsum(1)
    y, observed = torch.randn(1, STEPS, 1).double(), torch.rand(1, STEPS, 1) < 0.7
    pull, alphas = torch.full_like(y, 0.3), [torch.rand(1, STEPS - k, 1).double() + 0.5 for k in (1, 2)]
    prior = torch.diag(pull.flatten())
    for order, alpha in enumerate(alphas, 1):
        rows = difference_matrix(times[0], order)
        prior += rows.T @ (alpha[0] * rows)
    seen = observed.flatten()
    covariance = prior.inverse()[seen][:, seen] + NOISE**2 * torch.eye(int(seen.sum()))
    evidence = MultivariateNormal(torch.zeros_like(covariance[0]), covariance).log_prob(y.flatten()[seen])
    exact = LatentSeries(y, observed.double() / NOISE**2, pull, alphas, (1, 2), times)
    head = VariationalHead(1, 1, decoder_width=0, noise="gaussian").double()
    return (
        exact,
        lambda posterior, count: head.log_weights(posterior, y, observed, count).detach(),
        float(evidence),
        prior,
    )


@pytest.mark.parametrize("order", [0, 0.5, 1])
def test_the_bound_meets_the_evidence_at_the_exact_posterior(case, order):
    exact, log_weights, evidence, _ = case
    assert float(renyi_bound(log_weights(exact, 5), order)) == pytest.approx(evidence, abs=1e-6)


def test_elsewhere_the_bound_is_lower_and_tightens_with_the_particles(case):
    exact, log_weights, evidence, _ = case
    weights = log_weights(replace(exact, evidence=exact.evidence + 0.3, precision=exact.precision / 2), 32768)
    for order in (0, 0.5):
        bounds = [float(renyi_bound(weights.view(-1, count), order).mean()) for count in (1, 4, 16)]
        assert bounds[0] + 0.05 < bounds[1] < bounds[2] < evidence
    assert bounds[0] == pytest.approx(float(renyi_bound(weights, 1)))


def test_draws_have_the_posterior_s_mean_and_covariance(case):
    exact, _, _, prior = case
    covariance = (prior + torch.diag(exact.precision.flatten())).inverse()
    draws = exact.sample(40000)[0][0, ..., 0]
    torch.testing.assert_close(
        draws.mean(1), covariance @ (exact.precision * exact.evidence).flatten(), atol=0.02, rtol=0
    )
    torch.testing.assert_close(draws.cov(), covariance, atol=0.02, rtol=0)


def test_padding_adds_nothing_to_the_bound():
    head, generator = VariationalHead(2, 1).double(), torch.Generator().manual_seed(0)
    values = torch.randn(1, 9, 1, generator=generator).double()

    def mean_ratio(steps):
        observed = (torch.arange(steps) < 5)[None, :, None]
        batch = {"values": values[:, :steps], "linear": values[:, :steps], "observed": observed}
        batch |= {"times": torch.arange(steps).double()[None], "lengths": torch.tensor([5])}
        return head.posterior(torch.zeros(1, steps, 2).double(), batch).sample(40000, generator)[1].mean().item()

    assert mean_ratio(9) == pytest.approx(mean_ratio(5), abs=0.04)
