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
  const auto weights = stream.weights(), alphas = stream.alphas();
  const int64_t alpha_stride = stream.alpha_stride();
  Window<P, V> window;
  V fit[P + 1], objective = 0.0;
  LogProduct<V> determinant;
  stream.load_steps(0, P, values);
  HPF_UNROLL
  for (int j = 0; j < P; ++j) {
    window.set_row(j, weights[j]);
    fit[j] = values[j];
  }

  for (int64_t from = 0; from < layout.rows; from += layout.block) {
    const int64_t count = smaller(layout.block, layout.rows - from);
    stream.load_rows(from, count, values);
    const auto penalty = stream.penalty(from);
    for (int64_t t = 0; t < count; ++t) {
      window.set_row(P, weights[t]);
      fit[P] = values[t];
      V row[P + 1], weight = alphas[t * alpha_stride];
      penalty.read(t, row);
      window.template absorb<true>(row, weight);
      const V residual = window.rotate(fit);
      objective = objective + weight * residual * residual;
      determinant.multiply(window.pivot[0]);
      window.advance();
      HPF_UNROLL
      for (int j = 0; j < P; ++j) fit[j] = fit[j + 1];
    }
  }
  HPF_UNROLL
  for (int j = 0; j < P; ++j) determinant.multiply(window.pivot[j]);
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
