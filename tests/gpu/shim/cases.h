// Made-up problems for the programs that run the CUDA source on the host.
#pragma once

#include <cmath>
#include <deque>
#include <random>

#include "cuda/kernels.cu"

namespace {

struct Case {
  int64_t task, series, steps, channels, order;
  bool doubles, shared, bad = false, sparse = false, one_penalty = false;
};

// Every array is allocated to its exact size, so that AddressSanitizer sees any access beyond it.
struct Arrays {
  std::deque<std::vector<double>> doubles;
  std::deque<std::vector<float>> floats;

  template <class Draw>
  HpfArray make(int64_t series, int64_t steps, int64_t channels, bool is_double, Draw draw) {
    const int64_t size = series * steps * channels;
    HpfArray array{nullptr, is_double, series > 1 ? steps * channels : 0, steps > 1 ? channels : 0, channels > 1};
    auto fill = [&](auto& cells) {
      for (int64_t at = 0; at < size; ++at) cells[at] = draw(at);
      array.data = cells.data();
    };
    is_double ? fill(doubles.emplace_back(size)) : fill(floats.emplace_back(size));
    return array;
  }
};

HpfProblem build(const Case& c, Arrays& inputs, Arrays& outputs) {
  std::mt19937 random(1);
  auto uniform = [&](int64_t = 0) { return std::uniform_real_distribution<>(0.5, 1.5)(random); };
  auto output = [&](int64_t steps, bool doubles) {
    return outputs.make(c.series, steps, c.channels, doubles, [](int64_t) { return -7.0; });
  };
  auto is_gap = [&](int64_t at) { return c.sparse ? at % 5000 != 7 : c.task != HPF_BANDED && uniform() < 0.8; };
  const bool one_sided = c.task >= HPF_ONE_SIDED,
             gradients = c.task == HPF_GRADIENTS || c.task == HPF_ONE_SIDED_GRADIENTS;
  const bool is_long = c.steps >= kFewestStepsToCut;
  const int64_t own = c.shared ? 1 : c.channels;
  HpfProblem p{c.task, c.series, c.steps, c.channels, 0, 1, 0, c.order};
  p.y = inputs.make(c.series, c.steps, c.channels, c.doubles,
                    [&](int64_t at) { return is_gap(at) ? NAN : uniform(); });
  if (c.task == HPF_BANDED) {
    p.weights = inputs.make(c.series, c.steps, c.order + 1, c.doubles,
                            [&](int64_t at) { return at % (c.order + 1) ? uniform() - 1 : c.bad ? -1 : c.order + 1; });
    p.out = output(c.steps, c.doubles), p.extra = output(1, true);
    return p;
  }
  p.weights =
      inputs.make(c.series, c.steps, own, c.doubles, [&](int64_t at) { return c.bad && at == 5 ? -1 : uniform(); });
  p.times = inputs.make(c.shared ? 1 : c.series, c.steps, 1, true, [&](int64_t at) { return at + uniform() / 2; });
  p.penalties = c.shared || c.order == 1 || one_sided || is_long || c.one_penalty ? 1 : 2;
  for (int k = 0; k < p.penalties; ++k) {
    p.orders[k] = k ? 1 : c.order;
    const int64_t rows = std::max<int64_t>(c.steps - p.orders[k], 0);
    p.alphas[k] = inputs.make(c.shared ? 1 : c.series, c.shared ? 1 : rows, own, c.doubles, uniform);
    if (rows && (gradients || c.task == HPF_VARIANCE))
      p.rows[k] = output(c.shared && gradients ? 1 : rows, c.doubles);
  }
  if (gradients || (c.task == HPF_SOLVE && c.order == 3 && !is_long && !c.one_penalty))
    p.rhs = inputs.make(c.series, c.steps, c.channels, c.doubles, uniform);
  p.out = c.task == HPF_SCORE ? output(1, true) : output(c.steps, c.doubles);
  if (c.task == HPF_SCORE) p.extra = output(1, true);
  if (gradients) p.extra = output(c.steps, c.doubles);
  return p;
}

}  // namespace
