// The plain solve with one penalty, a block of steps at a time. A block is loaded, checked, masked and rotated while
// it is in the fastest cache, so the fit and the factor are written once and read once.
#pragma once

#include "inputs.h"
#include "underdetermined.h"

namespace {

HPF_INLINE bool can_stream(const HpfProblem& problem) {
  return problem.task == HPF_SOLVE && !problem.rhs.data && problem.penalties == 1 && problem.steps > problem.bandwidth;
}

// The workspace for `rows` penalty rows, in values of one lane. Only the fit and the factor outlast a block.
struct StreamLayout {
  int64_t channels, rows, block;
  int64_t weights, alphas, times, fit, factor, size;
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
  layout.fit = layout.times + layout.block + order;
  layout.factor = layout.fit + (rows + order) * layout.channels;
  layout.size = layout.factor + rows * order;
  return layout;
}

// Takes the gaps out of the steps as they enter the window, and keeps count of what it sees.
template <class V>
struct Masker {
  V observations = 0.0, bad = 0.0, differ = 0.0;

  // Returns the weight of the step, as its first channel has it. A NaN in another channel is left to spread.
  template <class Buffer>
  HPF_INLINE V mask(Buffer values, int64_t channels, const V& weight) {
    const V used = if_number(values[0], weight, 0.0);
    V largest = -1.0;
    for (int64_t c = 0; c < channels; ++c) {
      const V value = values[c];
      largest = larger(magnitude(value), largest);
      values[c] = if_above(used, 0.0, value, 0.0);
    }
    observations = observations + if_above(used, 0.0, 1.0, 0.0);
    bad = find_bad(largest, weight, bad);
    if (channels > 1) differ = if_above(largest, -1.0, differ + (weight - used), differ);
    return used;
  }
};

// Reads a tile's inputs block by block. Penalty row t brings step t + P into the window.
template <int P, class Tile>
struct Stream {
  using V = typename Tile::Value;
  using Buffer = typename Tile::Buffer;

  const HpfProblem& problem;
  const StreamLayout& layout;
  Tile& tile;
  bool checks;
  StepRange<V> time_steps;

  HPF_INLINE Buffer weights() const { return tile.work + layout.weights; }
  HPF_INLINE Buffer alphas() const { return tile.work + layout.alphas; }
  HPF_INLINE bool has_own_times() const { return problem.times.data && (problem.times.series || tile.lanes.are_pieces()); }

  // The times of the block that starts at row `from`, counted from there.
  HPF_INLINE Grid<Tile> grid(int64_t from) const {
    Grid<Tile> block(problem, tile.work + layout.times);
    block.is_own = has_own_times();
    if (block.shared.data) block.shared.data += from * block.shared.stride;
    return block;
  }

  HPF_INLINE void load_steps(int64_t from, int64_t count, Buffer values) {
    tile.load(from_step(problem.weights, from), count, 1, weights());
    tile.load(from_step(problem.y, from), count, layout.channels, values);
  }

  HPF_INLINE void load_rows(int64_t from, int64_t count, Buffer values) {
    load_steps(from + P, count, values);
    if (from == 0 || problem.alphas[0].step) {
      const int64_t alpha_count = problem.alphas[0].step ? count : 1;
      tile.load(from_step(problem.alphas[0], from), alpha_count, 1, alphas());
      if (checks && any_nonzero(find_outside<V>(alphas(), alpha_count, 0.0))) tile.flags |= HPF_BAD_VALUE;
    }
    if (has_own_times()) {
      tile.load(from_step(problem.times, from), count + P, 1, tile.work + layout.times);
      if (checks) time_steps.include(tile.work + layout.times, count + P);
    }
  }
};

// Rotates the rows of a loaded block in. With one channel, the loops over channels fall away at compile time.
template <int P, bool kOneChannel, class Tile, class V = typename Tile::Value>
HPF_STAGE void factorize_block(const Stream<P, Tile>& stream, int64_t from, int64_t count, Window<P, V>& carried_window,
                               Masker<V>& carried_masker) {
  const StreamLayout& layout = stream.layout;
  const int64_t channels = kOneChannel ? 1 : layout.channels, alpha_stride = stream.problem.alphas[0].step ? 1 : 0;
  const auto fit = stream.tile.work + (layout.fit + from * channels);
  const auto factor = stream.tile.work + (layout.factor + from * P);
  const auto weights = stream.weights(), alphas = stream.alphas();
  const auto lookahead = stream.tile.lookahead();
  const Grid<Tile> grid = stream.grid(from);
  // Copies, which the compiler may keep in registers.
  Window<P, V> window;
  window.carry_from(carried_window);
  Masker<V> masker = carried_masker;
  for (int64_t t = 0; t < count; ++t) {
    lookahead.fetch(from + t);
    window.set_row(P, masker.mask(fit + (t + P) * channels, channels, weights[t]));
    V row[P + 1], weight = alphas[t * alpha_stride];
    grid.template penalty_row<P>(P, t, row);
    window.template absorb<true>(row, weight);
    for (int64_t c = 0; c < channels; ++c) window.rotate(fit + (t * channels + c), channels);
    HPF_UNROLL
    for (int k = 1; k <= P; ++k) factor[t * P + k - 1] = window.upper[0][k];
    window.advance();
  }
  carried_window.carry_from(window);
  carried_masker = masker;
}

// Returns false as soon as the channels turn out to differ in their gaps.
template <int P, class Tile, class V = typename Tile::Value>
HPF_STAGE bool factorize_stream(Stream<P, Tile>& stream, Window<P, V>& window, Masker<V>& masker) {
  const StreamLayout& layout = stream.layout;
  const int64_t channels = layout.channels;
  const auto fit = stream.tile.work + layout.fit;
  for (int64_t from = 0; from < layout.rows; from += layout.block) {
    const int64_t count = smaller(layout.block, layout.rows - from);
    stream.load_rows(from, count, fit + (from + P) * channels);
    if (channels == 1) {
      factorize_block<P, true>(stream, from, count, window, masker);
    } else if constexpr (Tile::kGroups) {
      factorize_block<P, false>(stream, from, count, window, masker);
      const auto newest = fit + (from + count + P - 1) * channels;
      for (int64_t c = 0; c < channels; ++c) masker.differ = if_number(newest[c], masker.differ, 1.0);
      if (any_nonzero(masker.differ)) return false;
    }
  }
  return true;
}

// Solves and stores the first `rows` steps, given the P steps after them.
template <int P, class Tile>
HPF_STAGE void substitute_stream(const HpfProblem& problem, const StreamLayout& layout, Tile& tile) {
  const int64_t channels = layout.channels;
  for (int64_t from = (layout.rows - 1) / layout.block * layout.block; from >= 0; from -= layout.block) {
    const int64_t count = smaller(layout.block, layout.rows - from);
    const auto fit = tile.work + (layout.fit + from * channels);
    substitute_back<P, Tile>(tile.work + (layout.factor + from * P), fit, count, channels, {0, channels});
    tile.store(from_step(problem.out, from), count, channels, fit);
  }
}

// Solves whole systems. Returns false, with nothing stored, if the channels of one differ in their gaps.
template <int P, class Tile>
HPF_STAGE bool solve_stream(const HpfProblem& problem, const StreamLayout& layout, Tile& tile) {
  using V = typename Tile::Value;
  const int64_t channels = layout.channels;
  const auto fit = tile.work + layout.fit;
  Stream<P, Tile> stream{problem, layout, tile, problem.check != 0, {}};
  Window<P, V> window;
  Masker<V> masker;
  stream.load_steps(0, P, fit);
  HPF_UNROLL
  for (int j = 0; j < P; ++j) window.set_row(j, masker.mask(fit + j * channels, channels, stream.weights()[j]));
  if (!factorize_stream(stream, window, masker)) return false;

  if (any_nonzero(masker.bad)) tile.flags |= HPF_BAD_VALUE;
  if (problem.check && problem.times.data) {
    if (stream.has_own_times()) tile.flags |= stream.time_steps.flags(problem);
    else if (tile.place(0).system == 0) tile.flags |= check_times<double>(problem, stream.grid(0).shared);
  }

  const auto last = fit + layout.rows * channels;
  for (int j = P - 1; j >= 0; --j)
    for (int k = j + 1; k < P; ++k)
      for (int64_t c = 0; c < channels; ++c)
        last[j * channels + c] = last[j * channels + c] - window.upper[j][k] * last[k * channels + c];
  tile.store(from_step(problem.out, layout.rows), P, channels, last);
  substitute_stream<P>(problem, layout, tile);

  for (int l = 0; l < Tile::kLanes; ++l)
    if (const double count = lane(masker.observations, l); count < P)
      mend_output(problem, tile.place(l), channels, static_cast<int>(count));
  return true;
}

}  // namespace
