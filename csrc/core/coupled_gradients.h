// The gradients of the coupled fit, from one more solve with the kept factor.
#pragma once

#include "coupled_inputs.h"

namespace {

// `value`, or 0 if y is NaN. It has no branch, since gaps fall at random.
HPF_INLINE double unless_missing(double y, double value) {
  int64_t bits;
  memcpy(&bits, &value, sizeof bits);
  bits &= -static_cast<int64_t>(y == y);
  memcpy(&value, &bits, sizeof bits);
  return value;
}

// Adds the sum over k < count of left[r * left_row + k * left_step] * right[k * right_step] to sums[r].
template <class Team>
HPF_TEAM void add_matrix_product(typename Team::Value (&sums)[kGroup], const double* left, int64_t left_row,
                                 int64_t left_step, const double* right, int64_t right_step, int64_t count) {
  for (int64_t k = 0; k < count; ++k, left += left_step, right += right_step) {
    const auto values = Team::load(right);
    HPF_UNROLL
    for (int r = 0; r < kGroup; ++r) sums[r] += left[r * left_row] * values;
  }
}

// filtered[row][channel] = (F values)[row][channel], in rows of whole groups.
template <class Team>
HPF_TEAM_STAGE void apply_filters(const CoupledSystem& system, const double* transposed, const double* values,
                             double* filtered) {
  const int64_t channels = system.channels, padded = whole_groups(channels);
  for (int64_t row = 0; row < system.rows; row += kGroup)
    for (int64_t column = own_column<Team>(0); column < padded; column += column_step<Team>()) {
      typename Team::Value sums[kGroup] = {};
      add_matrix_product<Team>(sums, values + row * channels, channels, 1, transposed + column, padded, system.window);
      HPF_UNROLL
      for (int r = 0; r < kGroup; ++r) Team::store(filtered + (row + r) * padded + column, sums[r]);
    }
}

// With z the fit and u = A^-1 grad in x: -(F u)(F z) for alpha, and -alpha ((F u) z' + (F z) u') for F.
template <class Team>
HPF_TEAM_STAGE void penalty_gradients(const HpfCoupled& problem, const CoupledLayout& layout, const CoupledSystem& system,
                                 int64_t series, double* work) {
  const int64_t channels = system.channels, padded = whole_groups(channels), window = system.window;
  double *const fit = work + layout.fit, *const transposed = work + layout.transposed;
  double *const filtered_fit = work + layout.filtered_fit, *const filtered_x = work + layout.filtered_x;
  const SeriesView filters(problem.filters, series), dfilters(problem.dfilters, series);
  clear<Team>(transposed, 0, window * padded);
  Team::sync();
  for_filters<Team>(system, [&](int64_t row, int64_t j, int64_t i, int64_t column) {
    transposed[column * padded + i] = filters.get(row, j);
  });
  Team::sync();
  apply_filters<Team>(system, transposed, fit, filtered_fit);
  apply_filters<Team>(system, transposed, system.x, filtered_x);
  Team::sync();
  store_cells<Team>({problem.dalphas, series}, system.rows, problem.steps - smaller(problem.lags, problem.steps),
                    channels, [&](int64_t t, int64_t c, int64_t) {
                      return -filtered_fit[t * padded + c] * filtered_x[t * padded + c];
                    });
  if (!dfilters.array.data) return;

  const SeriesView alphas(problem.alphas, series);
  for_cells<Team>(0, system.rows, channels, [&](int64_t t, int64_t c, int64_t) {
    const double scale = -alphas.get(t, c);
    filtered_fit[t * padded + c] *= scale;
    filtered_x[t * padded + c] *= scale;
  });
  Team::sync();
  for (int64_t first = 0; first < channels; first += kGroup)
    for (int64_t column = own_column<Team>(0); column < window; column += column_step<Team>()) {
      typename Team::Value sums[kGroup] = {};
      add_matrix_product<Team>(sums, filtered_x + first, 1, padded, fit + column, channels, system.rows);
      add_matrix_product<Team>(sums, filtered_fit + first, 1, padded, system.x + column, channels, system.rows);
      HPF_UNROLL
      for (int r = 0; r < kGroup; ++r) Team::store(system.filters + (first + r) * system.stride + column, sums[r]);
    }
  Team::sync();
  for_filters<Team>(system, [&](int64_t row, int64_t j, int64_t i, int64_t column) {
    dfilters.set(row, j, system.filters[i * system.stride + column]);
  });
}

template <class Team>
HPF_TEAM_STAGE void coupled_gradients(const HpfCoupled& problem, const CoupledLayout& layout, CoupledSystem system,
                                 int64_t series, double* work) {
  const int64_t channels = system.channels;
  double* const kept_fit = system.factor + layout.kept_fit;
  // A singular series has no fit, and must not spoil the gradient of the filters that it shares.
  if (system.steps > 0 && kept_fit[0] != kept_fit[0]) system.steps = system.rows = 0;
  const SeriesView y(problem.y, series), weights(problem.weights, series);
  double *const u = system.x, *const fit = work + layout.fit;
  clear<Team>(u, system.steps * channels, layout.cells);
  clear<Team>(fit, system.steps * channels, layout.cells);
  load_cells<Team>({problem.rhs, series}, system.steps, channels, u);
  load_cells<Team>({{kept_fit, true, 0, channels, 1}, 0}, system.steps, channels, fit);
  Team::sync();
  sweep_forward<ForwardRows, Team>(system);
  sweep_back<Team>(system);
  store_cells<Team>({problem.out, series}, system.steps, problem.steps, channels, [&](int64_t t, int64_t c, int64_t at) {
    return unless_missing(y.get(t, c), weights.get(t, c) * u[at]);
  });
  store_cells<Team>({problem.extra, series}, system.steps, problem.steps, channels, [&](int64_t t, int64_t c, int64_t at) {
    const double value = y.get(t, c);
    return unless_missing(value, (value - fit[at]) * u[at]);
  });
  if (problem.dalphas.data || problem.dfilters.data) penalty_gradients<Team>(problem, layout, system, series, work);
}

}  // namespace
