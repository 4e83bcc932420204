// The score of one channel with one penalty. It keeps nothing of a block, so its workspace never leaves the cache.
#pragma once

#include "stream.h"

namespace {

HPF_INLINE bool can_stream_score(const HpfProblem& problem) {
  return problem.task == HPF_SCORE && !problem.grouped && problem.penalties == 1 && problem.steps > problem.bandwidth;
}

template <int P, class Tile>
HPF_STAGE void score_stream(const HpfProblem& problem, const StreamLayout& layout, const double* shared_rows,
                            Tile& tile) {
  using V = typename Tile::Value;
  Stream<P, Tile> stream{problem, layout, tile, problem.check != 0, shared_rows};
  const auto values = tile.work + layout.fit;
  const auto weights = stream.weights();
  Pipeline<P, V> pipeline;
  pipeline.clear();
  V sides[P], objective = 0.0;
  HPF_UNROLL
  for (int j = 0; j < P; ++j) sides[j] = 0.0;
  LogProduct<V> determinant;
  for (int64_t from = 0, count; from < problem.steps; from += count) {
    count = stream.load_block(from, values);
    const auto penalty = stream.penalty(from);
    for (int64_t t = 0; t < count; ++t) {
      penalty.read(t, pipeline.row[0], pipeline.weight[0]);
      pipeline.step(weights[t]);
      V value = values[t];
      const V residual = pipeline.rotate(value, sides);
      objective = objective + pipeline.residual_weight() * residual * residual;
      determinant.multiply(pipeline.pivot);
    }
  }
  stream.report_checks();

  values[0] = objective;
  for (int l = 0; l < Tile::kLanes; ++l) {
    const bool determined = lane(stream.masker.observations, l) >= P;
    if (!determined) lane(values[0], l) = 0;
    lane(values[1], l) = determined ? determinant.logarithm(l) : -kInfinity;
  }
  tile.store(problem.out, 1, 1, values);
  tile.store(problem.extra, 1, 1, values + 1);
}

}  // namespace
