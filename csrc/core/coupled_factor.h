// Block-banded L D L' of A = W + sum of F' diag(alpha) F, and the substitutions with it.
//
// The cells of a series are counted step by step, and F is the C x (lags + 1) C filter over a window of them. Then
// A = U' D^-1 U, where each step has C rows of U that reach over one window. Those rows are a sum of scaled outer
// products: of the rows of F, scaled by alpha, and of earlier rows of U, scaled by -1 / d. So one loop both builds and
// eliminates them, and A is never stored. U keeps -1 / d on its diagonal.
//
// A Team solves one system, and shares out the columns. On the CPU it is one thread with a vector of kWidth columns,
// and on CUDA a block of threads with one column each. It has a Value type, rank(), size(), sync(), load(), store(),
// prefetch(), leading(value, count), which clears all lanes but the first `count`, and total(), the sum of the lanes.
#pragma once

#include "coupled_layout.h"

namespace {

// Pointers into the workspace and the factor of one series.
struct CoupledSystem {
  int64_t channels, lags, window, stride;
  int64_t steps, rows;  // of this series without its padding, and of its penalty
  double *filters, *alphas, *weights, *x, *probe, *scratch, *factor;

  HPF_INLINE double* block(int64_t step) const { return factor + step * channels * stride; }
};

// The first column that this member takes from `start` on, and the distance to its next.
template <class Team>
HPF_TEAM int64_t own_column(int64_t start) {
  return start + Team::rank() * Team::kWidth;
}

template <class Team>
HPF_TEAM int64_t column_step() {
  return Team::size() * Team::kWidth;
}

// Rows that are `stride` apart and end after `reach` columns, each with a scale.
struct ScaledRows {
  const double* values;
  int64_t count, stride, reach;
  const double* scales;
  int64_t scale_stride;
};

// Adds the sum of scale * row[first + r] * row[column] to sums[r].
template <class Team, int R>
HPF_TEAM void add_products(typename Team::Value (&sums)[R], const ScaledRows& rows, int64_t first, int64_t column) {
  const double *left = rows.values + first, *scale = rows.scales;
  for (int64_t i = 0; i < rows.count; ++i, left += rows.stride, scale += rows.scale_stride) {
    const auto right = Team::leading(Team::load(left + (column - first)), rows.reach - column) * *scale;
    HPF_UNROLL
    for (int r = 0; r < R; ++r) sums[r] += left[r] * right;
  }
}

// Rows first .. first + R of a step, less all that earlier rows eliminate. Their diagonal block of A goes to scratch.
template <class Team, int R>
HPF_TEAM void build_rows(const CoupledSystem& system, int64_t step, int64_t first) {
  const int64_t channels = system.channels, window = system.window, stride = system.stride;
  const int64_t furthest = smaller(system.lags, step), nearest = step < system.rows ? 0 : step - system.rows + 1;
  double* const block = system.block(step);
  for (int64_t column = own_column<Team>(first); column < window; column += column_step<Team>()) {
    typename Team::Value sums[R] = {};
    for (int64_t lag = nearest, shift = lag * channels; lag <= furthest && shift + column < window;
         ++lag, shift += channels) {
      const double* alphas = system.alphas + (step - lag) * channels;
      add_products<Team>(sums, {system.filters + shift, channels, stride, window - shift, alphas, 1}, first, column);
    }
    if (column < first + R) {
      HPF_UNROLL
      for (int r = 0; r < R; ++r) Team::store(system.scratch + r * kGroup + column - first, sums[r]);
    }
    for (int64_t lag = 0, shift = 0; lag <= furthest && shift + column < window; ++lag, shift += channels) {
      const double* earlier = block - shift * stride;
      const ScaledRows rows{earlier + shift, lag ? channels : first, stride, window - shift, earlier, stride + 1};
      add_products<Team>(sums, rows, first, column);
    }
    HPF_UNROLL
    for (int r = 0; r < R; ++r) Team::store(block + (first + r) * stride + column, sums[r]);
  }
}

// Eliminates the R rows from each other. Every member factors their diagonal block for itself, in registers.
template <class Team, int R>
HPF_TEAM void eliminate_rows(const CoupledSystem& system, int64_t step, int64_t first) {
  const int64_t stride = system.stride, window = system.window;
  double* const rows = system.block(step) + first * stride;
  const double* weights = system.weights + step * system.channels + first;
  double corner[R][R], multipliers[R][R], scales[R];
  HPF_UNROLL
  for (int r = 0; r < R; ++r) {
    HPF_UNROLL
    for (int c = r; c < R; ++c) {
      corner[r][c] = rows[r * stride + first + c];
      if (c == r) corner[r][c] += weights[r];
      HPF_UNROLL
      for (int j = 0; j < r; ++j) corner[r][c] += multipliers[j][r] * corner[j][c];
    }
    scales[r] = -1.0 / corner[r][r];
    HPF_UNROLL
    for (int c = r + 1; c < R; ++c) multipliers[r][c] = corner[r][c] * scales[r];
  }
  Team::sync();
  for (int64_t column = own_column<Team>(first); column < window; column += column_step<Team>()) {
    typename Team::Value values[R];
    HPF_UNROLL
    for (int r = 0; r < R; ++r) {
      values[r] = Team::load(rows + r * stride + column);
      HPF_UNROLL
      for (int j = 0; j < r; ++j) values[r] += multipliers[j][r] * values[j];
      Team::store(rows + r * stride + column, values[r]);
    }
  }
  HPF_UNROLL
  for (int r = 0; r < R; ++r)
    if (Team::rank() == r % Team::size()) rows[r * stride + first + r] = scales[r];
}

// Forward substitution for R cells of x and, if K is 2, of the probe. A cell ends as -1 / d times its eliminated value.
template <class Team, int R, int K>
HPF_TEAM void substitute_rows(const CoupledSystem& system, int64_t step, int64_t first) {
  const int64_t channels = system.channels, stride = system.stride, start = step * channels;
  const double* const block = system.block(step);
  double *const sides[] = {system.x, system.probe}, *const earlier_sums = system.scratch + kGroup * kGroup;
  for (int64_t column = own_column<Team>(first); column < first + R; column += column_step<Team>()) {
    typename Team::Value sums[K] = {};
    for (int64_t lag = smaller(system.lags, step); lag >= 0; --lag) {
      const int64_t shift = lag * channels, count = lag ? channels : first;
      const double* row = block - shift * stride + shift + column;
      for (int64_t i = 0; i < count; ++i, row += stride) {
        const auto entries = Team::leading(Team::load(row), first + R - column);
        HPF_UNROLL
        for (int k = 0; k < K; ++k) sums[k] += sides[k][start - shift + i] * entries;
      }
    }
    HPF_UNROLL
    for (int k = 0; k < K; ++k) Team::store(earlier_sums + k * kGroup + column - first, sums[k]);
  }
  Team::sync();
  if (Team::rank() != 0) return;
  const double* corner = block + first * stride + first;
  double solved[K][R];
  HPF_UNROLL
  for (int r = 0; r < R; ++r) {
    HPF_UNROLL
    for (int k = 0; k < K; ++k) {
      double value = sides[k][start + first + r] + earlier_sums[k * kGroup + r];
      HPF_UNROLL
      for (int j = 0; j < r; ++j) value += corner[j * stride + r] * solved[k][j];
      sides[k][start + first + r] = solved[k][r] = value * corner[r * stride + r];
    }
  }
}

// A fixed pseudo-random number between -2 and 2.
HPF_INLINE double scramble(int64_t cell) {
  uint64_t bits = static_cast<uint64_t>(cell + 1) * 0x9e3779b97f4a7c15u;
  bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93u;
  return static_cast<double>(static_cast<int64_t>(bits)) * 0x1p-62;
}

// Factors R rows, and substitutes them forward in x and in the probe, which starts as noise of variance diag(A). The
// root of that diagonal replaces their weights. Returns, to rank 0, the first row whose pivot is not positive, or -1.
struct FactorRows {
  template <class Team, int R>
  static HPF_TEAM_STAGE int run(const CoupledSystem& given, int64_t step, int64_t first) {
    const CoupledSystem system = given;
    const int64_t cell = step * system.channels + first;
    build_rows<Team, R>(system, step, first);
    Team::sync();
    eliminate_rows<Team, R>(system, step, first);
    if (Team::rank() == 0) {
      HPF_UNROLL
      for (int r = 0; r < R; ++r) {
        system.weights[cell + r] = sqrt(system.scratch[r * kGroup + r] + system.weights[cell + r]);
        system.probe[cell + r] = system.weights[cell + r] * scramble(cell + r);
      }
    }
    substitute_rows<Team, R, 2>(system, step, first);
    int failed = -1;
    if (Team::rank() == 0) {
      const double* corner = system.block(step) + first * system.stride + first;
      HPF_UNROLL
      for (int r = R - 1; r >= 0; --r)
        if (const double scale = corner[r * system.stride + r]; !(scale < 0 && scale > -kInfinity)) failed = r;
    }
    Team::sync();
    return failed;
  }
};

struct ForwardRows {
  template <class Team, int R>
  static HPF_TEAM_STAGE int run(const CoupledSystem& system, int64_t step, int64_t first) {
    // A kept factor has left the cache since it was made.
    constexpr int64_t kAhead = 512;
    Team::prefetch(system.block(step) + first * system.stride + kAhead, R * system.stride);
    substitute_rows<Team, R, 1>(system, step, first);
    Team::sync();
    return -1;
  }
};

// Back substitution for R cells of x and, if K is 2, of the probe. Both hold zeros after the series.
template <int K>
struct BackRows {
  template <class Team, int R>
  static HPF_TEAM_STAGE int run(const CoupledSystem& system, int64_t step, int64_t first) {
    const int64_t stride = system.stride, window = system.window, start = step * system.channels;
    const double* const rows = system.block(step) + first * stride;
    double *const sides[] = {system.x + start, system.probe + start}, *const later_sums = system.scratch;
    for (int r = Team::rank(); r < R; r += Team::size()) {
      typename Team::Value sums[K] = {};
      for (int64_t column = first + R; column < window; column += Team::kWidth) {
        const auto entries = Team::leading(Team::load(rows + r * stride + column), window - column);
        HPF_UNROLL
        for (int k = 0; k < K; ++k) sums[k] += entries * Team::load(sides[k] + column);
      }
      HPF_UNROLL
      for (int k = 0; k < K; ++k) later_sums[k * kGroup + r] = Team::total(sums[k]);
    }
    Team::sync();
    if (Team::rank() == 0) {
      double solved[K][R];
      HPF_UNROLL
      for (int r = R - 1; r >= 0; --r) {
        HPF_UNROLL
        for (int k = 0; k < K; ++k) {
          double sum = later_sums[k * kGroup + r];
          HPF_UNROLL
          for (int c = R - 1; c > r; --c) sum += rows[r * stride + first + c] * solved[k][c];
          sides[k][first + r] = solved[k][r] = sum * rows[r * stride + first + r] - sides[k][first + r];
        }
      }
    }
    Team::sync();
    return -1;
  }
};

// Runs a stage on the group of rows from `first` on, with their number as a constant.
template <class Stage, class Team, int R = kGroup>
HPF_TEAM int run_group(const CoupledSystem& system, int64_t step, int64_t first) {
  if constexpr (R > 1) {
    if (system.channels - first < R) return run_group<Stage, Team, R - 1>(system, step, first);
  }
  return Stage::template run<Team, R>(system, step, first);
}

// Returns, to rank 0, the first cell at which the stage failed, or -1.
template <class Stage, class Team>
HPF_TEAM_STAGE int64_t sweep_forward(const CoupledSystem& system) {
  int64_t failed = -1;
  for (int64_t step = 0; step < system.steps; ++step)
    for (int64_t first = 0; first < system.channels; first += kGroup) {
      const int row = run_group<Stage, Team>(system, step, first);
      if (row >= 0 && failed < 0) failed = step * system.channels + first + row;
    }
  return failed;
}

template <class Team, int K = 1>
HPF_TEAM_STAGE void sweep_back(const CoupledSystem& system) {
  for (int64_t step = system.steps - 1; step >= 0; --step)
    for (int64_t first = whole_groups(system.channels) - kGroup; first >= 0; first -= kGroup)
      run_group<BackRows<K>, Team>(system, step, first);
}

}  // namespace
