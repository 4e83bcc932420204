// The Gaussian whose precision is the coupled A: its variances, and draws from it.
#pragma once

#include "coupled_inputs.h"

namespace {

// Adds the row and the column of a step's cell to the covariances of its window, which hold those of all later cells.
// This is Takahashi's recursion: U A^-1 is lower triangular, with a unit diagonal.
template <class Team>
HPF_TEAM void extend_covariances(const CoupledSystem& system, const double* row, int64_t cell, double* covariances) {
  const int64_t window = system.window, stride = system.stride, next = cell + 1;
  const double scale = row[cell];
  double* const own = covariances + cell * stride;
  for (int64_t column = own_column<Team>(next - next % Team::kWidth); column < window; column += column_step<Team>()) {
    typename Team::Value even = {}, odd = {};
    int64_t later = next;
    for (; later + 1 < window; later += 2) {
      even += row[later] * Team::load(covariances + later * stride + column);
      odd += row[later + 1] * Team::load(covariances + (later + 1) * stride + column);
    }
    if (later < window) even += row[later] * Team::load(covariances + later * stride + column);
    Team::store(own + column, (even + odd) * scale);
  }
  Team::sync();
  for (int64_t later = next + Team::rank(); later < window; later += Team::size())
    covariances[later * stride + cell] = own[later];
  if (Team::rank() == 0) {
    double sum = -1.0;
    for (int64_t later = next; later < window; ++later) sum += row[later] * own[later];
    own[cell] = sum * scale;
  }
  Team::sync();
}

// Leaves diag(A^-1) in x. `covariances` has room for two windows, which take turns.
template <class Team>
HPF_TEAM_STAGE void sweep_covariances(const CoupledSystem& system, double* covariances) {
  const int64_t channels = system.channels, stride = system.stride, size = system.window * stride;
  const int64_t overlap = system.window - channels;
  clear<Team>(covariances, 0, 2 * size);
  Team::sync();
  for (int64_t step = system.steps - 1; step >= 0; --step) {
    double *const current = covariances + step % 2 * size, *const following = covariances + (step + 1) % 2 * size;
    for_cells<Team>(0, overlap, overlap, [&](int64_t row, int64_t column, int64_t) {
      current[(row + channels) * stride + column + channels] = following[row * stride + column];
    });
    Team::sync();
    for (int64_t cell = channels - 1; cell >= 0; --cell) {
      extend_covariances<Team>(system, system.block(step) + cell * stride, cell, current);
      if (Team::rank() == 0) system.x[step * channels + cell] = current[cell * stride + cell];
    }
  }
  Team::sync();
}

template <class Team>
HPF_TEAM_STAGE void coupled_posterior(const HpfCoupled& problem, const CoupledSystem& system, int64_t series, bool singular,
                                 double* covariances) {
  const int64_t channels = system.channels;
  const auto result = [&](int64_t, int64_t, int64_t cell) { return singular ? kNaN : system.x[cell]; };
  if (!singular) sweep_covariances<Team>(system, covariances);
  store_cells<Team>({problem.out, series}, system.steps, problem.steps, channels, result);

  // U^-1 D^1/2 times white noise has the covariance A^-1.
  SeriesView noise(problem.rhs, series), deviations(problem.extra, series);
  for (int64_t draw = 0; draw < problem.draws; ++draw) {
    if (!singular) {
      for_cells<Team>(0, system.steps, channels, [&](int64_t t, int64_t c, int64_t cell) {
        system.x[cell] = -sqrt(-system.block(t)[c * system.stride + c]) * noise.get(t, c);
      });
      Team::sync();
      sweep_back<Team>(system);
    }
    store_cells<Team>(deviations, system.steps, problem.steps, channels, result);
    noise.start += problem.steps * problem.rhs.step;
    deviations.start += problem.steps * problem.extra.step;
  }
}

}  // namespace
