// A few long series would leave most lanes idle, so each is cut into pieces that lanes take side by side.
//
// Neighbouring pieces share a border of P steps. The solve is exact, and made of the same rotations:
//   1. summarize_pieces eliminates the inside of each piece, which leaves 2P weighted rows on its two borders.
//   2. join.h solves all those rows for the borders.
//   3. Each piece is solved between its known borders: by sweep_pieces_back from the checkpoints of stage 1, or by
//      solve_pieces, which gives a CPU the plain fit sooner.
//   4. join.h finishes each system.
// A score needs only the first two.
#pragma once

#include "checkpoints.h"

namespace {

// Holds a step of the window at its value: a power of two, so that rotations keep that value exactly.
constexpr double kFixedWeight = 0x1p1000;
constexpr int64_t kFewestStepsToCut = 4096;

HPF_INLINE bool can_cut(const HpfProblem& problem) {
  return can_take_blocks(problem) && problem.steps >= kFewestStepsToCut;
}

// What passes between the stages for one piece, or for a span of pieces that starts with it.
// Its unknowns are those of the right border, then those of the left one.
template <int P>
struct Summary {
  double observations, objective, logdet, least_step, most_step, dalpha;
  Border<P, double> left;  // the coefficients, once the join has found them
  double pull[2 * P];
  union {
    // A factor with a unit diagonal. Each row ends with its right-hand side and its pivot.
    double rows[2 * P][2 * P + 2];
    // Once it is merged with the span before it: the rows that give its left border from the two outer ones. They end
    // with the right-hand sides of the fit and of the adjoint.
    double eliminated[P][3 * P + 2];
  };
};

HPF_INLINE constexpr int64_t summary_size(int64_t order) { return 6 + 4 * order + 2 * order * (2 * order + 2); }

// All pieces but the last are of one length, so the last ones have tiles of their own, which come first.
struct Cut {
  int64_t pieces, width, last_tiles, tiles;
  Lanes even, last;
  BlockLayout layout;
  int64_t saved;   // the values in the checkpoints of one lane, or 0
  double* memory;  // the checkpoints of all tiles, then the summaries

  HPF_INLINE Lanes lanes(int64_t tile) const { return tile < last_tiles ? last : even; }
  HPF_INLINE int64_t first_lane(int64_t tile) const { return (tile < last_tiles ? tile : tile - last_tiles) * width; }
  HPF_INLINE double* checkpoints(int64_t tile) const { return memory + tile * width * saved; }

  // One more summary than pieces holds a system's last border.
  HPF_INLINE int64_t memory_size(const HpfProblem& problem) const {
    return tiles * width * saved + count_systems(problem) * (pieces + 1) * summary_size(problem.bandwidth);
  }

  template <int P>
  HPF_INLINE Summary<P>* summaries(int64_t system) const {
    static_assert(sizeof(Summary<P>) == summary_size(P) * sizeof(double));
    return reinterpret_cast<Summary<P>*>(checkpoints(tiles)) + system * (pieces + 1);
  }
};

// For tiles of `width` lanes, and pieces of `spacing` penalty rows.
inline Cut plan_cut(const HpfProblem& problem, int64_t width, int64_t spacing, BlockLayout layout, bool saves) {
  // The two borders of the last piece must not overlap.
  const int64_t rows = problem.steps - problem.bandwidth, even = (rows - problem.bandwidth) / spacing;
  Cut cut{};
  cut.pieces = even + 1;
  cut.width = width;
  cut.even = {0, even, spacing, spacing};
  cut.last = {even, 1, spacing, rows - even * spacing};
  cut.last_tiles = (cut.last.count(problem) + width - 1) / width;
  cut.tiles = cut.last_tiles + (cut.even.count(problem) + width - 1) / width;
  cut.layout = layout;
  cut.saved = saves ? checkpoints_size(problem, layout, spacing + problem.bandwidth, problem.bandwidth + 1) : 0;
  return cut;
}

inline Cut plan_cpu_cut(const HpfProblem& problem, int64_t width) {
  // The square root balances a piece against the join. An odd number of cache lines keeps the lanes of a tile out of
  // one another's cache sets.
  constexpr int64_t kShortest = 256, kLongest = 2048, kLine = 8, kBlockSteps = 144;
  const int64_t root = static_cast<int64_t>(sqrt(static_cast<double>(problem.steps)));
  const int64_t spacing = (smaller(root < kShortest ? kShortest : root, kLongest) / kLine | 1) * kLine;
  return plan_cut(problem, width, spacing, plan_blocks(problem, kBlockSteps, true), problem.task == HPF_GRADIENTS);
}

// Newton's polynomials on the steps of a border. Their coefficients are the unknowns of the join: the values of
// neighbouring steps are so alike that they would lose the slope to rounding.
template <int P>
struct NewtonBasis {
  double times[P];

  HPF_INLINE NewtonBasis(const HpfProblem& problem, const Place& place, int64_t border) {
    HPF_UNROLL
    for (int i = 0; i < P; ++i) times[i] = time_at(problem, place, border + i);
  }

  // The polynomial of degree j at step i.
  HPF_INLINE double at(int i, int j) const {
    double product = 1;
    HPF_UNROLL
    for (int m = 0; m < P; ++m)
      if (m < j) product *= times[i] - times[m];
    return product;
  }

  HPF_INLINE double value(int i, const double* coefficients) const {
    double sum = 0;
    HPF_UNROLL
    for (int j = P - 1; j >= 0; --j)
      if (j <= i) sum += coefficients[j] * at(i, j);
    return sum;
  }

  // Turns the entries of a row on the steps into entries on the coefficients.
  HPF_INLINE void convert(double* entries) const {
    HPF_UNROLL
    for (int j = 0; j < P; ++j) {
      double sum = 0;
      HPF_UNROLL
      for (int i = 0; i < P; ++i)
        if (i >= j) sum += entries[i] * at(i, j);
      entries[j] = sum;
    }
  }

  HPF_INLINE double log_determinant() const {
    double sum = 0;
    HPF_UNROLL
    for (int j = 1; j < P; ++j) sum += log(at(j, j));
    return sum;
  }
};

// The sweep of stage 1. The left border is held fixed, with one right-hand side for each of its unknowns and one for y.
template <int P, class V>
struct Elimination {
  Front<P, V, P + 1> front;
  // What the residuals say about the left border: a factor, its right-hand side, and the pull on it.
  Window<P - 1, V> left;
  V left_side[P], left_pull[P];
  V objective = 0.0;
  LogProduct<V> determinant;

  template <class Tile>
  HPF_INLINE void step(const Block<P, Tile>& block, int t, bool scores) {
    V row[P + 1], weight = block.alpha(t), residuals[P + 1];
    block.penalty_row(t, row);
    front.absorb(block.values[t], block.weights[t], row, weight, residuals);
    V remainder = V(0.0) - residuals[P];
    left.absorb(residuals, weight);
    HPF_UNROLL
    for (int j = 0; j < P; ++j) left.rotation[j].apply(left_side[j], remainder);
    if (block.gradients) {
      const V pull = front.substitute(block.grads[t]);
      HPF_UNROLL
      for (int j = 0; j < P; ++j) left_pull[j] = left_pull[j] + front.sides[j][0] * pull;
    }
    if (scores) {
      objective = objective + weight * remainder * remainder;
      determinant.multiply(front.window.pivot[0]);
    }
    front.advance();
  }

  // These rows are on the steps of the right border, not yet on its coefficients.
  HPF_INLINE void write_rows(int l, bool gradients, Summary<P>& summary) {
    HPF_UNROLL
    for (int j = 0; j < P; ++j) {
      double *on_both = summary.rows[j], *on_left = summary.rows[P + j];
      HPF_UNROLL
      for (int k = 0; k < P; ++k) {
        on_both[P + k] = -lane(front.sides[k][j], l);
        if (k <= j) continue;
        on_both[k] = lane(front.window.upper[j][k], l);
        on_left[P + k] = lane(left.upper[j][k], l);
      }
      on_both[2 * P] = lane(front.sides[P][j], l);
      on_both[2 * P + 1] = lane(front.window.pivot[j], l);
      on_left[2 * P] = lane(left_side[j], l);
      on_left[2 * P + 1] = lane(left.pivot[j], l);
      if (!gradients) continue;
      summary.pull[j] = lane(front.pull[j], l);
      summary.pull[P + j] = lane(left_pull[j], l);
    }
  }
};

// Meanwhile it fetches the block that starts at penalty row `next`.
template <int P, class Tile, class V>
HPF_STAGE void eliminate_block(const Block<P, Tile> block, int count, int64_t next, Elimination<P, V>& carried) {
  const HpfProblem& problem = block.problem;
  const bool scores = problem.task == HPF_SCORE, is_last = next >= block.tile.lanes.rows;
  const auto ahead = [&](const HpfArray& array) { return block.tile.lookahead(array, 1, is_last ? 0 : next, is_last); };
  const auto next_y = ahead(problem.y), next_weights = ahead(problem.weights), next_times = ahead(problem.times);
  Elimination<P, V> sweep = carried;  // a copy, which can stay in registers
  HPF_ROLLED
  for (int t = 0; t < count; ++t) {
    next_y.fetch(t);
    next_weights.fetch(t);
    next_times.fetch(t);
    sweep.step(block, t, scores);
  }
  carried = sweep;
}

template <int P, class Tile, class Saved>
HPF_STAGE void summarize_pieces(const HpfProblem& problem, const Cut& cut, Tile& tile, Saved saved) {
  using V = typename Tile::Value;
  Elimination<P, V> sweep;
  HPF_UNROLL
  for (int j = 0; j < P; ++j) {
    sweep.front.window.set_row(j, V(kFixedWeight));
    sweep.left.set_row(j, 0.0);
    sweep.left_side[j] = sweep.left_pull[j] = sweep.front.sides[P][j] = sweep.front.pull[j] = 0.0;
  }
  for (int l = 0; l < Tile::kLanes; ++l) {
    const NewtonBasis<P> basis(problem, tile.place(l), 0);
    HPF_UNROLL
    for (int j = 0; j < P; ++j) {
      HPF_UNROLL
      for (int side = 0; side < P; ++side) lane(sweep.front.sides[side][j], l) = basis.at(j, side);
    }
  }

  const Block<P, Tile> block(problem, cut.layout, tile, problem.check != 0);
  const bool scores = problem.task == HPF_SCORE;
  Masker<V> masker;
  StepRange<V> time_steps;
  for (int64_t from = 0, index = 0; from < tile.lanes.rows; from += cut.layout.steps, ++index) {
    if (cut.saved) save_checkpoint(sweep.front, block.gradients, saved + index * checkpoint_size(problem, P + 1));
    const int count = block.load(from, tile.lanes.rows);
    block.inspect(count, masker, time_steps);
    eliminate_block(block, count, from + count, sweep);
  }

  tile.flags |= masker.flags();
  // The pivots of the fixed border are no part of the determinant.
  for (int j = 0; j < P; ++j) sweep.determinant.multiply(1 / kFixedWeight);
  for (int l = 0; l < Tile::kLanes; ++l) {
    const Place place = tile.place(l);
    Summary<P>& summary = cut.summaries<P>(place.system)[place.piece];
    sweep.write_rows(l, block.gradients, summary);
    summary.observations = lane(masker.observations, l);
    summary.least_step = lane(time_steps.least, l);
    summary.most_step = lane(time_steps.most, l);
    if (!scores) continue;
    summary.objective = lane(sweep.objective, l);
    summary.logdet = sweep.determinant.logarithm(l);
  }
}

template <int P, class Tile, class Saved>
HPF_STAGE void sweep_pieces_back(const HpfProblem& problem, const Cut& cut, Tile& tile, Saved saved) {
  using V = typename Tile::Value;
  Border<P, V> left, known;
  for (int l = 0; l < Tile::kLanes; ++l) {
    const Place place = tile.place(l);
    const Summary<P>* own = cut.summaries<P>(place.system) + place.piece;
    const Border<P, double> first = own[0].left, last = own[1].left;
    const NewtonBasis<P> basis(problem, place, tile.lanes.rows);
    HPF_UNROLL
    for (int j = 0; j < P; ++j) {
      lane(left.fit[j], l) = first.fit[j];
      lane(left.adjoint[j], l) = first.adjoint[j];
      lane(known.fit[j], l) = basis.value(j, last.fit);
      lane(known.adjoint[j], l) = basis.value(j, last.adjoint);
    }
  }
  V dalpha = sweep_back<P + 1>(problem, cut.layout, tile, tile.lanes.rows, saved, left, known);
  if (!problem.rows[0].data) return;
  for (int l = 0; l < Tile::kLanes; ++l)
    cut.summaries<P>(tile.place(l).system)[tile.place(l).piece].dalpha = lane(dalpha, l);
}

// Stores all but the last P steps of each piece.
template <int P, class Tile>
HPF_STAGE void solve_pieces(const HpfProblem& problem, const StreamLayout& layout, const Cut& cut, Tile& tile) {
  using V = typename Tile::Value;
  const auto fit = tile.work + layout.fit;
  const auto set_border = [&](int64_t step, int border) {
    for (int l = 0; l < Tile::kLanes; ++l) {
      const Place place = tile.place(l);
      const NewtonBasis<P> basis(problem, place, step);
      const double* coefficients = cut.summaries<P>(place.system)[place.piece + border].left.fit;
      for (int j = 0; j < P; ++j) lane(fit[step + j], l) = basis.value(j, coefficients);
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
  set_border(layout.rows, 1);
  substitute_stream<P>(problem, layout, tile, layout.rows);
}

}  // namespace
