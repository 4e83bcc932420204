// A solve that stores no factor. The forward sweep saves its window before each block, and the backward sweep
// factorises each block again from there. That takes twice the arithmetic, and moves little but inputs and outputs.
#pragma once

#include "blocks.h"

namespace {

// A window with its right-hand sides, of which the last is that of y. `pull` is the gradient of the fit on its way
// through U', and is used only for gradients.
template <int P, class V, int kSides>
struct Front {
  Window<P, V> window;
  V sides[kSides][P + 1], pull[P + 1];

  // Rotates a penalty row in, and leaves the weight and the sides of its residual.
  HPF_INLINE void absorb(const V& value, const V& used, V* row, V& weight, V* residuals) {
    window.set_row(P, used);
    window.template absorb<true>(row, weight);
    HPF_UNROLL
    for (int side = 0; side < kSides; ++side) {
      sides[side][P] = side == kSides - 1 ? value : V(0.0);
      residuals[side] = window.rotate(sides[side]);
    }
  }

  // Takes in the gradient of the newest step, and returns the final pull of the oldest.
  HPF_INLINE V substitute(const V& grad) {
    const V oldest = pull[0];
    pull[P] = grad;
    HPF_UNROLL
    for (int k = 1; k <= P; ++k) pull[k - 1] = pull[k] - window.upper[0][k] * oldest;
    return oldest;
  }

  HPF_INLINE void advance() {
    window.advance();
    HPF_UNROLL
    for (int side = 0; side < kSides; ++side) {
      HPF_UNROLL
      for (int j = 0; j < P; ++j) sides[side][j] = sides[side][j + 1];
    }
  }
};

// The values of one lane that a checkpoint holds.
HPF_INLINE int64_t checkpoint_size(const HpfProblem& problem, int64_t sides) {
  const int64_t order = problem.bandwidth;
  return order * (order + 1) / 2 + order * (sides + (problem.task == HPF_GRADIENTS));
}

// And those of all checkpoints in `rows` penalty rows.
HPF_INLINE int64_t checkpoints_size(const HpfProblem& problem, const BlockLayout& layout, int64_t rows, int64_t sides) {
  return problem.task == HPF_SCORE ? 0 : (rows + layout.steps - 1) / layout.steps * checkpoint_size(problem, sides);
}

template <int P, class V, int kSides, class Saved>
HPF_INLINE void save_checkpoint(const Front<P, V, kSides>& front, bool gradients, Saved to) {
  int at = 0;
  HPF_UNROLL
  for (int j = 0; j < P; ++j) {
    HPF_UNROLL
    for (int k = 0; k < P; ++k)
      if (k >= j) to[at++] = k == j ? front.window.pivot[j] : front.window.upper[j][k];
    HPF_UNROLL
    for (int side = 0; side < kSides; ++side) to[at++] = front.sides[side][j];
  }
  HPF_UNROLL
  for (int j = 0; j < P; ++j)
    if (gradients) to[at + j] = front.pull[j];
}

// The fit z and, for gradients, the adjoint u = A^-1 g, on P neighbouring steps or as P coefficients.
template <int P, class V>
struct Border {
  V fit[P], adjoint[P];
};

// The front of the adjoint and the fit. A piece saves a side for each coefficient of its `left` border, now known.
template <int kSides, int P, class V, class Saved>
HPF_INLINE void restore_checkpoint(Saved from, bool gradients, const Border<P, V>& left, Front<P, V, 2>& front) {
  int at = 0;
  HPF_UNROLL
  for (int j = 0; j < P; ++j) {
    HPF_UNROLL
    for (int k = 0; k < P; ++k)
      if (k >= j) (k == j ? front.window.pivot[j] : front.window.upper[j][k]) = from[at++];
    V adjoint = 0.0, fit = 0.0;
    HPF_UNROLL
    for (int side = 0; side < kSides - 1; ++side) {
      const V unit = from[at++];
      adjoint = adjoint + unit * left.adjoint[side];
      fit = fit + unit * left.fit[side];
    }
    front.sides[0][j] = adjoint;
    front.sides[1][j] = fit + from[at++];
  }
  HPF_UNROLL
  for (int j = 0; j < P; ++j) front.pull[j] = gradients ? V(from[at + j]) : V(0.0);
}

// Leaves the block's rows of the factor, with their right-hand sides for the fit and the adjoint.
template <int P, class Tile, class V = typename Tile::Value>
HPF_STAGE void factorize_again(const Block<P, Tile> block, int count, Front<P, V, 2> front) {
  const auto fit = block.tile.work + block.layout.fit, factor = block.tile.work + block.layout.factor;
  const int length = block.layout.length;
  for (int t = 0; t < count; ++t) {
    const V value = block.values[t], used = if_number(value, block.weights[t], 0.0);
    V row[P + 1], weight = block.alpha(t), residuals[2];
    block.penalty_row(t, row);
    front.absorb(if_above(used, 0.0, value, 0.0), used, row, weight, residuals);
    if (block.gradients)
      block.grads[t] = front.sides[0][0] + front.substitute(block.grads[t]) * front.window.rotation[0].inverse;
    fit[t] = front.sides[1][0];
    HPF_UNROLL
    for (int k = 1; k <= P; ++k) factor[(k - 1) * length + t] = front.window.upper[0][k];
    front.advance();
  }
}

// Moves `known` from the end of the block to its start, and returns the block's share of the gradient of alpha.
// It leaves the fit, or the gradients of gradients.h: y's in `grads`, the weights' in `values`, alpha's in the factor.
template <int P, class Tile, class V = typename Tile::Value>
HPF_STAGE V substitute_block(const Block<P, Tile> block, int count, Border<P, V>& known) {
  const auto fit = block.tile.work + block.layout.fit, factor = block.tile.work + block.layout.factor;
  const int length = block.layout.length;
  V z[P + 1], u[P + 1], total = 0.0;
  HPF_UNROLL
  for (int j = 0; j < P; ++j) z[j] = known.fit[j], u[j] = known.adjoint[j];
  for (int t = count - 1; t >= 0; --t) {
    V new_z = fit[t], new_u = block.gradients ? V(block.grads[t]) : V(0.0);
    HPF_UNROLL
    for (int k = P; k >= 1; --k) {
      const V upper = factor[(k - 1) * length + t];
      z[k] = z[k - 1], u[k] = u[k - 1];
      new_z = new_z - upper * z[k];
      new_u = new_u - upper * u[k];
    }
    z[0] = new_z, u[0] = new_u;
    if (!block.gradients) {
      fit[t] = z[P];
      continue;
    }
    V row[P + 1], du = 0.0, dz = 0.0;
    block.penalty_row(t, row);
    HPF_UNROLL
    for (int j = 0; j <= P; ++j) {
      du = du + row[j] * u[j];
      dz = dz + row[j] * z[j];
    }
    const V value = block.values[t], dalpha = V(0.0) - du * dz;
    total = total + dalpha;
    factor[t] = dalpha;
    block.grads[t] = if_number(value, block.weights[t], 0.0) * u[P];
    block.values[t] = if_number(value, u[P] * (value - z[P]), 0.0);
  }
  HPF_UNROLL
  for (int j = 0; j < P; ++j) known.fit[j] = z[j], known.adjoint[j] = u[j];
  return total;
}

// Stores the results of all but the first P steps. `known` goes from the last P steps to those first ones.
// Returns the gradient of an alpha that the rows share.
template <int kSides, int P, class Tile, class Saved, class V = typename Tile::Value>
HPF_STAGE V sweep_back(const HpfProblem& problem, const BlockLayout& layout, Tile& tile, int64_t rows, Saved saved,
                       const Border<P, V>& left, Border<P, V>& known) {
  const Block<P, Tile> block(problem, layout, tile, false);
  const HpfArray& dalphas = problem.rows[0];
  V total = 0.0;
  for (int64_t index = (rows - 1) / layout.steps; index >= 0; --index) {
    const int64_t from = index * layout.steps;
    const int count = block.load(from, rows);
    Front<P, V, 2> front;
    restore_checkpoint<kSides>(saved + index * checkpoint_size(problem, kSides), block.gradients, left, front);
    factorize_again(block, count, front);
    total = total + substitute_block(block, count, known);
    const auto out = block.gradients ? block.grads : block.values;
    if (problem.out.data) tile.store(from_step(problem.out, from + P), count, 1, out);
    if (problem.extra.data) tile.store(from_step(problem.extra, from + P), count, 1, block.values);
    if (dalphas.data && dalphas.step) tile.store(from_step(dalphas, from), count, 1, tile.work + layout.factor);
  }
  return total;
}

// One step that no block holds.
struct Observation {
  double value, used, grad;
  int flags;

  HPF_INLINE Observation(const HpfProblem& problem, const Place& place, int64_t step) {
    const double given = read(problem.y, place.index(problem.y, step));
    const double weight = read(problem.weights, place.index(problem.weights, step));
    used = if_number(given, weight, 0);
    value = if_above(used, 0, given, 0);
    grad = problem.task == HPF_GRADIENTS ? read(problem.rhs, place.index(problem.rhs, step)) : 0;
    flags = find_bad(magnitude(given), weight, 0.0) ? HPF_BAD_VALUE : 0;
  }
};

HPF_INLINE void write_score(const HpfProblem& problem, const Place& place, double observations, double objective,
                            double logdet) {
  const bool determined = observations >= static_cast<double>(problem.bandwidth);
  write(problem.out, place.index(problem.out), determined ? objective : 0);
  write(problem.extra, place.index(problem.extra), determined ? logdet : -kInfinity);
}

// After the backward sweep: the gradient of a shared alpha, and all results of a system with too few observations.
HPF_STAGE void finish_system(const HpfProblem& problem, const Place& place, double observations, double dalpha) {
  if (const HpfArray& rows = problem.rows[0]; rows.data && !rows.step) write(rows, place.index(rows), dalpha);
  if (observations >= static_cast<double>(problem.bandwidth)) return;
  if (problem.task == HPF_GRADIENTS) mend_gradients(problem, place, static_cast<int>(observations));
  else mend_output(problem, place, 1, static_cast<int>(observations));
}

// Both sweeps over a whole system, for a tile of one lane.
template <int P, class Tile, class Saved>
HPF_STAGE void solve_whole(const HpfProblem& problem, const BlockLayout& layout, Tile& tile, Saved saved) {
  const Place place = tile.place(0);
  const Block<P, Tile> block(problem, layout, tile, problem.check != 0);
  const bool scores = problem.task == HPF_SCORE;
  const int64_t rows = problem.steps - P;
  Front<P, double, 1> front;
  Masker<double> masker;
  StepRange<double> time_steps;
  LogProduct<double> determinant;
  double objective = 0;
  HPF_UNROLL
  for (int j = 0; j < P; ++j) {
    const Observation first(problem, place, j);
    front.window.set_row(j, first.used);
    front.sides[0][j] = first.value;
    front.pull[j] = first.grad;
    masker.observations += first.used > 0;
    tile.flags |= first.flags;
  }
  for (int64_t from = 0, index = 0; from < rows; from += layout.steps, ++index) {
    if (!scores) save_checkpoint(front, block.gradients, saved + index * checkpoint_size(problem, 1));
    const int count = block.load(from, rows);
    block.inspect(count, masker, time_steps);
    for (int t = 0; t < count; ++t) {
      double row[P + 1], weight = block.alpha(t), residual;
      block.penalty_row(t, row);
      front.absorb(block.values[t], block.weights[t], row, weight, &residual);
      if (block.gradients) front.substitute(block.grads[t]);
      if (scores) {
        objective += weight * residual * residual;
        determinant.multiply(front.window.pivot[0]);
      }
      front.advance();
    }
  }
  tile.flags |= masker.flags();
  if (block.checks && block.has_times) tile.flags |= time_steps.flags(problem);

  // The window now holds the last P rows of the factor.
  HPF_UNROLL
  for (int j = 0; j < P; ++j) {
    determinant.multiply(front.window.pivot[j]);
    HPF_UNROLL
    for (int k = j + 1; k < P; ++k) front.pull[k] -= front.window.upper[j][k] * front.pull[j];
  }
  if (scores) return write_score(problem, place, masker.observations, objective, determinant.logarithm(0));
  Border<P, double> known;
  HPF_UNROLL
  for (int j = P - 1; j >= 0; --j) {
    known.fit[j] = front.sides[0][j];
    known.adjoint[j] = front.pull[j] / front.window.pivot[j];
    HPF_UNROLL
    for (int k = P - 1; k > j; --k) {
      known.fit[j] -= front.window.upper[j][k] * known.fit[k];
      known.adjoint[j] -= front.window.upper[j][k] * known.adjoint[k];
    }
  }
  const double dalpha = sweep_back<1>(problem, layout, tile, rows, saved, Border<P, double>{}, known);
  HPF_UNROLL
  for (int j = 0; j < P; ++j) write_step(problem, place, j, known.fit[j], known.adjoint[j]);
  finish_system(problem, place, masker.observations, dalpha);
}

}  // namespace
