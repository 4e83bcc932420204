// Each task of the coupled smoother on one series, for the CPU and CUDA alike. coupled_factor.h describes the Team.
#pragma once

#include "coupled_gradients.h"
#include "coupled_posterior.h"

namespace {

// Solves for x. Returns to every member a cell that the system does not determine, or -1.
//
// Rounding leaves a singular system a positive pivot about half of the time, and can spoil a fit whose pivots all look
// sound. It acts like noise of eps times diag(A), so the solved probe estimates the relative error of each cell.
template <class Team>
HPF_TEAM int64_t solve_coupled(const CoupledSystem& system) {
  constexpr double kMostError = 1e-4, kEpsilon = 2.3e-16;
  int64_t failed = sweep_forward<FactorRows, Team>(system);
  sweep_back<Team, 2>(system);
  if (Team::rank() == 0) {
    for (int64_t cell = 0; cell < system.steps * system.channels && failed < 0; ++cell)
      if (!(magnitude(system.probe[cell]) * system.weights[cell] < kMostError / kEpsilon)) failed = cell;
    system.scratch[0] = static_cast<double>(failed);
  }
  Team::sync();
  failed = static_cast<int64_t>(system.scratch[0]);
  Team::sync();
  return failed;
}

template <class Team>
HPF_TEAM_STAGE void store_fit(const HpfCoupled& problem, const CoupledLayout& layout, const CoupledSystem& system,
                              int64_t series, int64_t failed) {
  const auto fit = [&](int64_t, int64_t, int64_t cell) { return failed < 0 ? system.x[cell] : kNaN; };
  store_cells<Team>({problem.out, series}, system.steps, problem.steps, system.channels, fit);
  if (problem.kept)
    for_cells<Team>(0, system.steps, system.channels,
                    [&](int64_t t, int64_t c, int64_t cell) { system.factor[layout.kept_fit + cell] = fit(t, c, cell); });
  if (problem.extra.data && Team::rank() == 0) SeriesView(problem.extra, series).set(0, 0, static_cast<double>(failed));
}

// Returns this member's sum of HpfFlag. The workspace is free again after the team's next sync.
template <class Team>
HPF_TEAM_STAGE int run_coupled(const HpfCoupled& problem, const CoupledLayout& layout, int64_t series, double* work) {
  const int64_t length = problem.lengths ? problem.lengths[series] : problem.steps;
  const int64_t steps = length < 0 ? 0 : smaller(length, problem.steps);
  const CoupledSystem system{problem.channels,
                             problem.lags,
                             layout.window,
                             layout.stride,
                             steps,
                             steps - smaller(problem.lags, steps),
                             work + layout.filters,
                             work + layout.alphas,
                             work + layout.weights,
                             work + layout.x,
                             work + layout.probe,
                             work + layout.scratch,
                             problem.kept ? problem.kept + series * layout.kept : work + layout.factor};
  if (problem.task == HPF_COUPLED_GRADIENTS) {
    coupled_gradients<Team>(problem, layout, system, series, work);
    return 0;
  }
  clear<Team>(system.x, steps * system.channels, layout.cells);
  clear<Team>(system.probe, steps * system.channels, layout.cells);
  const bool good = load_coupled<Team>(problem, system, series) && steps == length;
  const int64_t failed = solve_coupled<Team>(system);
  if (problem.task == HPF_COUPLED_SOLVE) store_fit<Team>(problem, layout, system, series, failed);
  else coupled_posterior<Team>(problem, system, series, failed >= 0, work + layout.covariances);
  return (good ? 0 : HPF_BAD_VALUE) | (failed < 0 ? 0 : HPF_BAD_PIVOT);
}

}  // namespace
