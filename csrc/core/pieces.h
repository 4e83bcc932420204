// A few long series would leave most lanes idle, so each is cut into pieces that lanes take side by side.
//
// Neighbouring pieces share a border of P steps. The solve is exact, and made of the same rotations:
//   1. summarize_pieces eliminates the inside of each piece, which leaves 2P weighted rows on its two borders.
//   2. join_pieces solves all those rows for the borders, one system at a time.
//   3. solve_pieces solves each piece between its known borders.
//   4. finish_pieces mends a system that has too few observations.
// A score needs only the first two.
#pragma once

#include "stream.h"

namespace {

// Holds a step of the window at its value: a power of two, so that rotations keep that value exactly.
constexpr double kFixedWeight = 0x1p1000;
constexpr int64_t kFewestStepsToCut = 4096;

HPF_INLINE bool can_cut(const HpfProblem& problem) {
  const bool fits = problem.task == HPF_SCORE || (problem.task == HPF_SOLVE && !problem.rhs.data);
  return fits && problem.penalties == 1 && !problem.grouped && problem.steps >= kFewestStepsToCut;
}

// What passes between the stages for one piece, in doubles.
struct Summary {
  double* data;
  int order;

  static HPF_INLINE int64_t size(int64_t order) { return 5 + 2 * order + 2 * order * (2 * order + 2); }

  HPF_INLINE double& observations() const { return data[0]; }
  HPF_INLINE double& objective() const { return data[1]; }
  HPF_INLINE double& logdet() const { return data[2]; }
  HPF_INLINE double& least_step() const { return data[3]; }
  HPF_INLINE double& most_step() const { return data[4]; }
  // The fit on the left border, then on the right one.
  HPF_INLINE double* borders() const { return data + 5; }
  // 2P entries, the right-hand side and the weight.
  HPF_INLINE double* row(int j) const { return data + 5 + 2 * order + j * (2 * order + 2); }
};

// All pieces but the last are of one length, and the last takes the remainder too. So there are two launches.
struct Cut {
  int64_t pieces;
  Lanes even, last;
  double* summaries;

  HPF_INLINE int64_t summaries_size(const HpfProblem& problem) const {
    return count_systems(problem) * pieces * Summary::size(problem.bandwidth);
  }

  HPF_INLINE Summary summary(int order, int64_t system, int64_t piece) const {
    return {summaries + (system * pieces + piece) * Summary::size(order), order};
  }
};

inline Cut plan_cut(const HpfProblem& problem) {
  // The square root balances a piece against the join. An odd number of cache lines keeps the lanes of a tile out of
  // one another's cache sets.
  constexpr int64_t kShortest = 256, kLongest = 2048, kLine = 8;
  const int64_t rows = problem.steps - problem.bandwidth;
  const int64_t root = static_cast<int64_t>(sqrt(static_cast<double>(rows)));
  const int64_t spacing = (smaller(root < kShortest ? kShortest : root, kLongest) / kLine | 1) * kLine;
  const int64_t even = rows / spacing - 1;
  return {even + 1, {0, even, spacing, spacing}, {even, 1, spacing, rows - even * spacing}, nullptr};
}

// Newton's polynomial of degree j at step i of the border that starts at `border`. Its coefficients are the unknowns of
// the join: the values of neighbouring steps are so alike that they would lose the slope to rounding.
HPF_INLINE double newton_basis(const HpfProblem& problem, const Place& place, int64_t border, int i, int j) {
  double product = 1;
  for (int m = 0; m < j; ++m) product *= time_at(problem, place, border + i) - time_at(problem, place, border + m);
  return product;
}

// The sweep of stage 1. The left border is held fixed, with one right-hand side for each of its unknowns and one for y.
template <int P, class V>
struct Elimination {
  Window<P, V> window;
  V sides[P + 1][P + 1];
  // What the residuals say about the left border: a factor, and its right-hand side.
  Window<P - 1, V> left;
  V left_side[P];
  V objective = 0.0;
  LogProduct<V> determinant;

  HPF_INLINE void step(const V& value, const V& used, V* row, V weight, bool scores) {
    window.set_row(P, used);
    window.template absorb<true>(row, weight);
    V residuals[P + 1];
    HPF_UNROLL
    for (int side = 0; side <= P; ++side) {
      sides[side][P] = side == P ? value : V(0.0);
      residuals[side] = window.rotate(sides[side]);
      HPF_UNROLL
      for (int j = 0; j < P; ++j) sides[side][j] = sides[side][j + 1];
    }
    V remainder = V(0.0) - residuals[P];
    left.absorb(residuals, weight);
    HPF_UNROLL
    for (int j = 0; j < P; ++j) left.rotation[j].apply(left_side[j], remainder);
    if (scores) {
      objective = objective + weight * remainder * remainder;
      determinant.multiply(window.pivot[0]);
    }
    window.advance();
  }

  HPF_INLINE void write_rows(int l, const Summary& summary) {
    HPF_UNROLL
    for (int j = 0; j < P; ++j) {
      double *on_left = summary.row(j), *on_both = summary.row(P + j);
      HPF_UNROLL
      for (int k = 0; k < P; ++k) {
        on_left[k] = k > j ? lane(left.upper[j][k], l) : k == j;
        on_left[P + k] = 0;
        on_both[k] = -lane(sides[k][j], l);
        on_both[P + k] = k > j ? lane(window.upper[j][k], l) : k == j;
      }
      on_left[2 * P] = lane(left_side[j], l);
      on_left[2 * P + 1] = lane(left.pivot[j], l);
      on_both[2 * P] = lane(sides[P][j], l);
      on_both[2 * P + 1] = lane(window.pivot[j], l);
    }
  }
};

template <int P, class Tile>
HPF_STAGE void summarize_pieces(const HpfProblem& problem, const StreamLayout& layout, const Cut& cut, Tile& tile) {
  using V = typename Tile::Value;
  Elimination<P, V> sweep;
  HPF_UNROLL
  for (int j = 0; j < P; ++j) {
    sweep.window.set_row(j, V(kFixedWeight));
    sweep.left.set_row(j, 0.0);
    sweep.left_side[j] = sweep.sides[P][j] = 0.0;
    HPF_UNROLL
    for (int side = 0; side < P; ++side) {
      V basis;
      for (int l = 0; l < Tile::kLanes; ++l) lane(basis, l) = newton_basis(problem, tile.place(l), 0, j, side);
      sweep.sides[side][j] = basis;
    }
  }

  Stream<P, Tile> stream{problem, layout, tile, problem.check != 0, nullptr};
  const auto values = tile.work + layout.fit;
  const auto weights = stream.weights();
  const bool scores = problem.task == HPF_SCORE;
  for (int64_t from = 0; from < layout.rows; from += layout.block) {
    const int64_t count = smaller(layout.block, layout.rows - from);
    // Penalty row t brings step t + P into the window.
    stream.load_steps(from + P, count, values);
    stream.load_rows(from, count);
    const auto penalty = stream.penalty(from);
    for (int64_t t = 0; t < count; ++t) {
      V row[P + 1], alpha;
      penalty.read(t, row, alpha);
      sweep.step(values[t], weights[t], row, alpha, scores);
    }
  }

  tile.flags |= stream.masker.flags();
  // The pivots of the fixed border are no part of the determinant.
  for (int j = 0; j < P; ++j) sweep.determinant.multiply(1 / kFixedWeight);
  for (int l = 0; l < Tile::kLanes; ++l) {
    const Place place = tile.place(l);
    const Summary summary = cut.summary(P, place.system, place.piece);
    sweep.write_rows(l, summary);
    summary.observations() = lane(stream.masker.observations, l);
    summary.objective() = lane(sweep.objective, l);
    summary.logdet() = sweep.determinant.logarithm(l);
    summary.least_step() = lane(stream.time_steps.least, l);
    summary.most_step() = lane(stream.time_steps.most, l);
  }
}

template <int P, class Tile>
HPF_STAGE void solve_pieces(const HpfProblem& problem, const StreamLayout& layout, const Cut& cut, Tile& tile) {
  using V = typename Tile::Value;
  const auto fit = tile.work + layout.fit;
  const auto set_border = [&](int64_t step, int first) {
    for (int l = 0; l < Tile::kLanes; ++l) {
      const Place place = tile.place(l);
      for (int j = 0; j < P; ++j)
        lane(fit[step + j], l) = cut.summary(P, place.system, place.piece).borders()[first + j];
    }
  };
  Stream<P, Tile> stream{problem, layout, tile, false, nullptr};
  Pipeline<P, V> pipeline;
  start_factor(layout, tile, pipeline);
  for (int64_t from = 0, count; from < layout.rows; from += count) {
    count = stream.load_block(from, fit + from);
    if (from == 0) {
      set_border(0, 0);
      for (int j = 0; j < P; ++j) stream.weights()[j] = kFixedWeight;
    }
    factorize_block<P, true>(stream, from, count, pipeline);
  }
  set_border(layout.rows, P);
  substitute_stream<P>(problem, layout, tile, layout.rows);
}

}  // namespace
