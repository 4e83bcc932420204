// Moves a coupled system between the caller's tensors and the workspace, and looks for bad values on the way.
#pragma once

#include "coupled_factor.h"

namespace {

// The [step, channel] array of one series.
struct SeriesView {
  HpfArray array;
  int64_t start;

  HPF_INLINE SeriesView(const HpfArray& array, int64_t series) : array(array), start(series * array.series) {}
  HPF_INLINE int64_t at(int64_t step, int64_t channel) const {
    return start + step * array.step + channel * array.channel;
  }
  HPF_INLINE double get(int64_t step, int64_t channel) const { return read(array, at(step, channel)); }
  HPF_INLINE void set(int64_t step, int64_t channel, double value) const { write(array, at(step, channel), value); }
};

// Shares out the cells of steps `from` up to `to`, and calls visit(step, channel, cell) for each.
template <class Team, class Visit>
HPF_TEAM void for_cells(int64_t from, int64_t to, int64_t channels, Visit visit) {
  HPF_ROLLED
  for (int64_t step = from + Team::rank(); step < to; step += Team::size()) {
    HPF_ROLLED
    for (int64_t channel = 0; channel < channels; ++channel) visit(step, channel, step * channels + channel);
  }
}

template <class Team>
HPF_TEAM void clear(double* values, int64_t from, int64_t to) {
  HPF_ROLLED
  for (int64_t at = from + Team::rank(); at < to; at += Team::size()) values[at] = 0.0;
}

// Writes `value` to the steps before `real`, and 0 to the padding up to `steps`, if the output is wanted.
template <class Team, class Value>
HPF_TEAM void store_cells(const SeriesView out, int64_t real, int64_t steps, int64_t channels, Value value) {
  if (!out.array.data) return;
  for_cells<Team>(0, real, channels, [&](int64_t t, int64_t c, int64_t cell) { out.set(t, c, value(t, c, cell)); });
  for_cells<Team>(real, steps, channels, [&](int64_t t, int64_t c, int64_t) { out.set(t, c, 0.0); });
}

// Calls visit(row of the caller's filters, their column, row of F, column of F). In F the oldest step comes first.
template <class Team, class Visit>
HPF_TEAM void for_filters(const CoupledSystem& system, Visit visit) {
  const int64_t channels = system.channels;
  for (int64_t lag = 0; lag <= system.lags; ++lag)
    for_cells<Team>(0, channels, channels, [&](int64_t i, int64_t j, int64_t) {
      visit(lag * channels + i, j, i, (system.lags - lag) * channels + j);
    });
}

template <class Team>
HPF_TEAM_STAGE void load_cells(const SeriesView from, int64_t steps, int64_t channels, double* to) {
  const HpfArray& array = from.array;
  if (array.step != channels || (array.channel != 1 && channels > 1)) {
    for_cells<Team>(0, steps, channels, [&](int64_t t, int64_t c, int64_t cell) { to[cell] = from.get(t, c); });
    return;
  }
  const int64_t cells = steps * channels, whole = cells - cells % Team::kWidth;
  for (int64_t cell = own_column<Team>(0); cell < whole; cell += column_step<Team>())
    Team::store(to + cell, array.is_double ? Team::load(static_cast<const double*>(array.data) + from.start + cell)
                                           : Team::load(static_cast<const float*>(array.data) + from.start + cell));
  for (int64_t cell = whole; cell < cells; ++cell) to[cell] = read(array, from.start + cell);
}

// Fills the workspace, with the right-hand side in x. Returns whether this member's values were all good.
template <class Team>
HPF_TEAM_STAGE bool load_coupled(const HpfCoupled& problem, const CoupledSystem& system, int64_t series) {
  using Value = typename Team::Value;
  const int64_t cells = system.steps * system.channels, alphas = system.rows * system.channels;
  load_cells<Team>({problem.y, series}, system.steps, system.channels, system.x);
  load_cells<Team>({problem.weights, series}, system.steps, system.channels, system.weights);
  load_cells<Team>({problem.alphas, series}, system.rows, system.channels, system.alphas);
  const SeriesView filters(problem.filters, series);
  bool good = true;
  for_filters<Team>(system, [&](int64_t row, int64_t j, int64_t i, int64_t column) {
    const double value = system.filters[i * system.stride + column] = filters.get(row, j);
    good &= magnitude(value) < kInfinity;
  });
  Team::sync();

  // Only a finite value times zero is zero.
  const Value zero = {}, one = zero + 1.0;
  Value bad = zero;
  for (int64_t cell = own_column<Team>(0); cell < alphas; cell += column_step<Team>()) {
    const Value alpha = Team::load(system.alphas + cell);
    bad += Team::leading(alpha > zero ? alpha * zero : one, alphas - cell);
  }
  for (int64_t cell = own_column<Team>(0); cell < cells; cell += column_step<Team>()) {
    const Value y = Team::load(system.x + cell), value = y == y ? y : zero;
    const Value weight = Team::leading(Team::load(system.weights + cell), cells - cell);
    bad += value * zero + (weight >= zero ? weight * zero : one);
    Team::store(system.weights + cell, y == y ? weight : zero);
    Team::store(system.x + cell, y == y ? weight * value : zero);
  }
  Team::sync();
  if (problem.task == HPF_COUPLED_SOLVE && problem.rhs.data)
    load_cells<Team>({problem.rhs, series}, system.steps, system.channels, system.x);
  Team::sync();
  return good && Team::total(bad) == 0;
}

}  // namespace
