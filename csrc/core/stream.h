// The plain solve with one penalty, a block of steps at a time. A block is loaded, checked, masked and rotated while
// it is in the fastest cache, so the fit and the factor are written once and read once.
#pragma once

#include "inputs.h"
#include "pipeline.h"
#include "underdetermined.h"

namespace {

HPF_INLINE bool can_stream(const HpfProblem& problem) {
  return problem.task == HPF_SOLVE && !problem.rhs.data && problem.penalties == 1 && problem.steps > problem.bandwidth;
}

// The workspace for `rows` penalty rows, in values of one lane. Only the fit and the factor outlast a block.
struct StreamLayout {
  int64_t channels, rows, block;
  int64_t weights, alphas, times, penalty, sides, fit, factor, size;
};

inline StreamLayout plan_stream(const HpfProblem& problem, int64_t rows) {
  constexpr int64_t kBlockCells = 128, kShortestBlock = 16;
  const int64_t order = problem.bandwidth;
  StreamLayout layout{};
  layout.channels = problem.grouped ? problem.channels : 1;
  layout.rows = rows;
  // A multiple of every vector's width, so that blocks are transposed whole.
  layout.block = (kBlockCells / layout.channels + kShortestBlock) / kShortestBlock * kShortestBlock;
  layout.alphas = layout.weights + layout.block;
  layout.times = layout.alphas + layout.block;
  layout.penalty = layout.times + layout.block + order;
  layout.sides = layout.penalty + layout.block * (order + 1);
  layout.fit = layout.sides + order * layout.channels;
  // Back substitution starts from zeros beyond the last step.
  const int64_t steps = rows + order;
  layout.factor = layout.fit + (steps + order) * layout.channels;
  layout.size = layout.factor + steps * order;
  return layout;
}

// Takes the gaps out of values and weights, and keeps count of what it sees.
template <class V>
struct Masker {
  V observations = 0.0, differ = 0.0;
  V largest = 0.0, lightest = 0.0, total_weight = 0.0;

  // A step takes the gaps of its first channel. A NaN in another channel is left to spread through the fit.
  template <bool kOneChannel, class Buffer>
  HPF_INLINE void mask(Buffer values, Buffer weights, int64_t steps, int64_t channels) {
    for (int64_t t = 0; t < steps; ++t) {
      const V weight = weights[t], used = if_number(values[t * channels], weight, 0.0);
      V largest_here = kOneChannel ? largest : V(-1.0);
      for (int64_t at = t * channels; at < (t + 1) * channels; ++at) {
        const V value = values[at];
        largest_here = larger(magnitude(value), largest_here);
        values[at] = if_above(used, 0.0, value, 0.0);
      }
      weights[t] = used;
      observations = observations + if_above(used, 0.0, 1.0, 0.0);
      total_weight = total_weight + weight;
      lightest = lesser(weight, lightest);
      largest = kOneChannel ? largest_here : larger(largest_here, largest);
      if (!kOneChannel) differ = differ + if_above(largest_here, -1.0, weight - used, 0.0);
    }
  }

  HPF_INLINE int flags() const {
    const V bad = find_bad(largest, total_weight, if_above(0.0, lightest, 1.0, 0.0));
    return any_nonzero(bad) ? HPF_BAD_VALUE : 0;
  }
};

// The rows of D that start at steps `from` to `from + count`, one after another.
template <int P, class Number, class V, class Times, class Rows>
HPF_INLINE void form_rows(const Times times, int64_t from, int64_t count, Rows rows) {
  for (int64_t t = 0; t < count; ++t) {
    V row[P + 1];
    divided_difference<P, Number>(times, from + t, row);
    HPF_UNROLL
    for (int j = 0; j <= P; ++j) rows[t * (P + 1) + j] = row[j];
  }
}

// Whether all systems have the same rows of D, which are then made once for all tiles.
HPF_INLINE bool shares_rows(const HpfProblem& problem) { return problem.times.data && !problem.times.series; }

// The penalty rows of one block.
template <int P, class Tile>
struct BlockRows {
  using V = typename Tile::Value;

  const double* shared;
  typename Tile::Buffer own, alphas;
  int64_t alpha_stride;

  HPF_INLINE void read(int64_t t, V* row, V& weight) const {
    weight = alphas[t * alpha_stride];
    if (shared) {
      HPF_UNROLL
      for (int j = 0; j <= P; ++j) row[j] = shared[t * (P + 1) + j];
    } else {
      HPF_UNROLL
      for (int j = 0; j <= P; ++j) row[j] = own[t * (P + 1) + j];
    }
  }
};

template <class Tile, class V = typename Tile::Value>
HPF_STAGE void load_masked(const HpfProblem& problem, const StreamLayout& layout, Tile& tile, int64_t from,
                           int64_t count, typename Tile::Buffer values, Masker<V>& carried) {
  const auto weights = tile.work + layout.weights;
  tile.load(from_step(problem.weights, from), count, 1, weights);
  tile.load(from_step(problem.y, from), count, layout.channels, values);
  Masker<V> masker = carried;  // a copy, which can stay in registers
  if (layout.channels == 1) masker.template mask<true>(values, weights, count, 1);
  else if constexpr (Tile::kGroups) masker.template mask<false>(values, weights, count, layout.channels);
  carried = masker;
}

// Reads a tile's inputs block by block. The rotations need every register, so the masks and the penalty rows of a block
// are made first, in loops of their own.
template <int P, class Tile>
struct Stream {
  using V = typename Tile::Value;
  using Buffer = typename Tile::Buffer;

  const HpfProblem& problem;
  const StreamLayout& layout;
  Tile& tile;
  bool checks;
  const double* shared_rows;  // of whole systems that share their times, else null
  Masker<V> masker{};
  StepRange<V> time_steps{};

  HPF_INLINE Buffer weights() const { return tile.work + layout.weights; }
  HPF_INLINE Buffer alphas() const { return tile.work + layout.alphas; }
  HPF_INLINE BlockRows<P, Tile> penalty(int64_t from) const {
    const double* shared = shared_rows && from < layout.rows ? shared_rows + from * (P + 1) : nullptr;
    return {shared, tile.work + layout.penalty, alphas(), alpha_stride()};
  }
  HPF_INLINE int64_t alpha_stride() const { return problem.alphas[0].step ? 1 : 0; }
  HPF_INLINE bool has_own_times() const { return problem.times.data && !shared_rows; }

  HPF_INLINE void load_steps(int64_t from, int64_t count, Buffer values) {
    load_masked(problem, layout, tile, from, count, values, masker);
  }

  HPF_STAGE void load_rows(int64_t from, int64_t count) {
    if (alpha_stride()) load_alphas(tile, from_step(problem.alphas[0], from), count, alphas(), checks);
    else if (from == 0) load_alphas(tile, problem.alphas[0], 1, alphas(), checks);
    if (has_own_times()) {
      const Buffer times = tile.work + layout.times;
      tile.load(from_step(problem.times, from), count + P, 1, times);
      if (checks) time_steps.include(times, count + P);
      form_rows<P, V, V>(times, 0, count, tile.work + layout.penalty);
    } else if (!problem.times.data && from == 0) {
      form_rows<P, double, V>(UnitTimes{}, 0, count, tile.work + layout.penalty);
    }
  }

  // Loads a block of steps with the penalty rows that start there, and returns its length.
  HPF_STAGE int64_t load_block(int64_t from, Buffer values) {
    const bool has_rows = from < layout.rows;
    const int64_t count = has_rows ? smaller(layout.block, layout.rows - from) : P;
    load_steps(from, count, values);
    if (has_rows) {
      load_rows(from, count);
    } else {
      // Rows of zeros push the last real ones through.
      for (int t = 0; t < P; ++t) alphas()[t] = 0.0;
      for (int at = 0; at < P * (P + 1); ++at) tile.work[layout.penalty + at] = 0.0;
    }
    return count;
  }

  // Once whole systems have been read.
  HPF_INLINE void report_checks() {
    tile.flags |= masker.flags();
    if (!checks || !problem.times.data) return;
    if (has_own_times()) tile.flags |= time_steps.flags(problem);
    else if (tile.place(0).system == 0) tile.flags |= check_times<double>(problem, SharedTimes(problem.times));
  }
};

// Factorises a loaded block. With one channel, the loop over channels falls away at compile time.
template <int P, bool kOneChannel, class Tile, class V = typename Tile::Value>
HPF_STAGE void factorize_block(const Stream<P, Tile>& stream, int64_t from, int64_t count, Pipeline<P, V>& carried) {
  const StreamLayout& layout = stream.layout;
  const int64_t channels = kOneChannel ? 1 : layout.channels;
  const auto fit = stream.tile.work + (layout.fit + from * channels);
  const auto factor = stream.tile.work + (layout.factor + from * P);
  const auto weights = stream.weights(), sides = stream.tile.work + layout.sides;
  const auto penalty = stream.penalty(from);
  // Short series are fetched a whole tile ahead, and long ones a block.
  const bool is_short = layout.rows * channels <= kMostFetched, is_last = from + count >= layout.rows;
  const int64_t next = is_short ? from : is_last ? 0 : from + count;
  const auto next_y = stream.tile.lookahead(stream.problem.y, channels, next, is_short || is_last);
  const auto next_weights = stream.tile.lookahead(stream.problem.weights, 1, next, is_short || is_last);
  // Copies, which can stay in registers.
  Pipeline<P, V> pipeline;
  pipeline.carry_from(carried);
  V only_sides[P];
  HPF_UNROLL
  for (int j = 0; j < P; ++j) only_sides[j] = sides[j];
  for (int64_t t = 0; t < count; ++t) {
    next_weights.fetch(t);
    penalty.read(t, pipeline.row[0], pipeline.weight[0]);
    pipeline.step(weights[t]);
    HPF_UNROLL
    for (int k = 1; k <= P; ++k) factor[t * P + k - 1] = pipeline.upper[k];
    for (int64_t c = 0; c < channels; ++c) {
      next_y.fetch(t * channels + c);
      if constexpr (kOneChannel) pipeline.rotate(fit[t], only_sides);
      else pipeline.rotate(fit[t * channels + c], sides + c * P);
    }
  }
  carried.carry_from(pipeline);
  HPF_UNROLL
  for (int j = 0; kOneChannel && j < P; ++j) sides[j] = only_sides[j];
}

// No penalty row has entered before the first step.
template <int P, class Tile, class V = typename Tile::Value>
HPF_INLINE void start_factor(const StreamLayout& layout, Tile& tile, Pipeline<P, V>& pipeline) {
  pipeline.clear();
  for (int64_t at = 0; at < layout.channels * P; ++at) tile.work[layout.sides + at] = 0.0;
}

// Solves and stores the first `steps` steps, given the P steps after them.
template <int P, class Tile>
HPF_STAGE void substitute_stream(const HpfProblem& problem, const StreamLayout& layout, Tile& tile, int64_t steps) {
  const int64_t channels = layout.channels;
  for (int64_t from = (steps - 1) / layout.block * layout.block; from >= 0; from -= layout.block) {
    const int64_t count = smaller(layout.block, steps - from);
    const auto fit = tile.work + (layout.fit + from * channels);
    const auto output = tile.lookahead(problem.out, channels, from, false);
    substitute_back<P, Tile>(tile.work + (layout.factor + from * P), fit, count, channels, {0, channels}, output);
    tile.store(from_step(problem.out, from), count, channels, fit);
  }
}

// Solves whole systems. Returns false, with nothing stored, if the channels of one differ in their gaps.
template <int P, class Tile>
HPF_STAGE bool solve_stream(const HpfProblem& problem, const StreamLayout& layout, const double* shared_rows,
                            Tile& tile) {
  using V = typename Tile::Value;
  const int64_t steps = problem.steps, channels = layout.channels;
  const auto fit = tile.work + layout.fit;
  Stream<P, Tile> stream{problem, layout, tile, problem.check != 0, shared_rows};
  Pipeline<P, V> pipeline;
  start_factor(layout, tile, pipeline);
  for (int64_t from = 0, count; from < steps; from += count) {
    count = stream.load_block(from, fit + from * channels);
    if (channels == 1) {
      factorize_block<P, true>(stream, from, count, pipeline);
    } else if constexpr (Tile::kGroups) {
      factorize_block<P, false>(stream, from, count, pipeline);
      V& differ = stream.masker.differ;
      const auto newest = fit + (from + count - 1) * channels;
      for (int64_t c = 0; c < channels; ++c) differ = if_number(newest[c], differ, 1.0);
      if (any_nonzero(differ)) return false;
    }
  }
  stream.report_checks();

  for (int64_t at = steps * channels; at < (steps + P) * channels; ++at) fit[at] = 0.0;
  substitute_stream<P>(problem, layout, tile, steps);

  for (int l = 0; l < Tile::kLanes; ++l)
    if (const double count = lane(stream.masker.observations, l); count < P)
      mend_output(problem, tile.place(l), channels, static_cast<int>(count));
  return true;
}

}  // namespace
