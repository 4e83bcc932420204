// Runs each task through the CUDA source on the host, and through the CPU library, and compares the results.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <deque>
#include <memory>
#include <random>
#include <string>

#include "cuda/kernels.cu"

namespace {

struct Case {
  int64_t task, series, steps, channels, order;
  bool doubles, shared, bad = false, sparse = false;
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
  p.penalties = c.shared || c.order == 1 || one_sided || is_long ? 1 : 2;
  for (int k = 0; k < p.penalties; ++k) {
    p.orders[k] = k ? 1 : c.order;
    const int64_t rows = std::max<int64_t>(c.steps - p.orders[k], 0);
    p.alphas[k] = inputs.make(c.shared ? 1 : c.series, c.shared ? 1 : rows, own, c.doubles, uniform);
    if (rows && (gradients || c.task == HPF_VARIANCE))
      p.rows[k] = output(c.shared && gradients ? 1 : rows, c.doubles);
  }
  if (gradients || (c.task == HPF_SOLVE && c.order == 3 && !is_long))
    p.rhs = inputs.make(c.series, c.steps, c.channels, c.doubles, uniform);
  p.out = c.task == HPF_SCORE ? output(1, true) : output(c.steps, c.doubles);
  if (c.task == HPF_SCORE) p.extra = output(1, true);
  if (gradients) p.extra = output(c.steps, c.doubles);
  return p;
}

template <class Lists>
bool agree(const Lists& found, const Lists& expected, double tolerance) {
  for (size_t list = 0; list < found.size(); ++list) {
    double scale = 1;
    for (double cell : expected[list]) scale = std::isfinite(cell) ? std::max(scale, std::abs(cell)) : scale;
    for (size_t at = 0; at < found[list].size(); ++at) {
      const double a = found[list][at], b = expected[list][at];
      if (b == -7 || !(a == b || (a != a && b != b) || std::abs(a - b) <= tolerance * scale)) return false;
    }
  }
  return true;
}

bool passes(const Case& c) {
  Arrays inputs, on_cpu, on_shim;
  const HpfProblem cpu = build(c, inputs, on_cpu), shim = build(c, inputs, on_shim);
  // torch's allocator hands out memory that holds anything.
  std::vector<double> workspace(hpf_cuda_workspace_bytes(&shim) / sizeof(double), NAN);
  int flags = 0;
  const int expected = hpf_run_cpu(&cpu, 1);
  const bool good =
      !hpf_run_cuda(&shim, workspace.data(), &flags, 0, nullptr) && flags == expected && !flags != c.bad &&
      (c.bad || (agree(on_shim.doubles, on_cpu.doubles, 1e-7) && agree(on_shim.floats, on_cpu.floats, 1e-5)));
  if (!good)
    std::printf("differs: task %d, %d x %d x %d, order %d\n", int(c.task), int(c.series), int(c.steps), int(c.channels),
                int(c.order));
  return good;
}

}  // namespace

int main() {
  std::vector<Case> cases;
  for (int64_t task = HPF_SOLVE; task <= HPF_ONE_SIDED_GRADIENTS; ++task) {
    for (int64_t order = 1; order <= (task == HPF_BANDED ? 9 : 6); ++order) {
      cases.push_back({task, 37, 45, 1, order, true, false});
      cases.push_back({task, 7, 33, 5, order, order % 2 == 0, true});
      cases.push_back({task, 11, 3, 3, order, true, false});
    }
    cases.push_back({task, 1, 1, 1, 2, true, false});
  }
  // More series than a grid's second dimension could hold, and more tiles than blocks. All tasks share that loop.
  cases.push_back({HPF_SOLVE, 66001, 4, 2, 2, false, false});
  cases.push_back({HPF_GRADIENTS, 66001, 4, 4, 2, false, true});
  // Cut into pieces. With 5 systems or more, the CPU solves them whole.
  for (int64_t task : {HPF_SOLVE, HPF_SCORE}) {
    for (int64_t order = 1; order <= 6; ++order)
      cases.push_back({task, order % 2 ? 5 : 1, 4100 + 50 * order, order % 2 ? 1 : 5, order, order != 2, order > 3});
    cases.push_back({task, 6, 4100, 1, 2, true, true, false, true});
  }
  cases.push_back({HPF_SOLVE, 1, 4100, 1, 2, true, false, true});
  cases.push_back({HPF_SOLVE, 40, 9, 2, 2, true, false, true});
  cases.push_back({HPF_BANDED, 40, 9, 2, 2, true, false, true});
  int failures = 0;
  for (const Case& c : cases) failures += !passes(c);

  Arrays inputs, outputs;
  const HpfProblem problem = build(cases[0], inputs, outputs);
  const char* error = hpf_run_cuda(&problem, nullptr, nullptr, 3, nullptr);
  failures += !error || std::string(error) != "invalid device ordinal";
  failures += hpf_cuda_probe(0) || !hpf_cuda_probe(3);
  std::printf("%d cases, %d failures\n", int(cases.size()), failures);
  return failures != 0;
}
