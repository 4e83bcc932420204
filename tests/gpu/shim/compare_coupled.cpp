// Runs each task of the coupled smoother through the CUDA source on the host, and through the CPU library.
#include <cuda_runtime.h>

#include <cmath>
#include <cstdio>
#include <deque>
#include <random>

namespace {
dim3 blockDim;  // of the launch that is running
}

#include "cuda/coupled.cu"

namespace {

struct Case {
  int64_t series, steps, channels, lags;
  bool ragged = false;
  int flags = 0;  // that the last series is made to raise
};

// One device's run of all tasks. Every array has its exact size, so that AddressSanitizer sees any access beyond it.
struct Run {
  const Case c;
  const bool on_cuda;
  std::deque<std::vector<double>> arrays;
  std::vector<double> results;
  std::mt19937 random{1};
  int flags = 0;

  // Uniform in [least, least + 1).
  HpfArray make(int64_t steps, double least) {
    std::vector<double>& cells = arrays.emplace_back(c.series * steps * c.channels);
    for (double& cell : cells) cell = std::uniform_real_distribution<>(least, least + 1)(random);
    return {cells.data(), true, steps * c.channels, c.channels, 1};
  }

  void solve(const HpfCoupled& problem) {
    if (on_cuda) {
      // NaN shows any use of what was not written first.
      std::vector<double> workspace(hpf_coupled_cuda_workspace_bytes(&problem) / sizeof(double), NAN);
      blockDim = count_threads(plan_coupled(problem));
      if (hpf_coupled_cuda(&problem, workspace.data(), &flags, 0, nullptr)) flags = -1;
    } else {
      flags |= hpf_coupled_cpu(&problem, 1);
    }
    for (const HpfArray& array : {problem.out, problem.extra, problem.dalphas, problem.dfilters})
      for (int64_t at = 0; at < c.series * array.series; ++at) results.push_back(read(array, at));
  }

  Run(const Case& c, bool on_cuda) : c(c), on_cuda(on_cuda) {
    const int64_t rows = c.steps - smaller(c.lags, c.steps), window = (c.lags + 1) * c.channels;
    std::vector<int64_t> lengths;
    for (int64_t series = 0; series < c.series; ++series) lengths.push_back(c.steps - series % (c.steps + 1));
    HpfCoupled base{HPF_COUPLED_SOLVE, c.series, c.steps, c.channels, c.lags, 0, c.ragged ? lengths.data() : nullptr};
    base.y = make(c.steps, 0), base.weights = make(c.steps, 0.5);
    base.alphas = make(rows, 0.5), base.filters = make(window, -0.5);
    for (int64_t series = 0; series < c.series; ++series)
      for (int64_t cell = 0; cell < base.y.series; ++cell) {
        const bool empty = c.flags & HPF_BAD_PIVOT && series == c.series - 1;
        if (empty || (cell >= c.lags * c.channels && cell % 3 == 0)) write(base.y, series * base.y.series + cell, NAN);
      }
    if (c.flags & HPF_BAD_VALUE) write(base.alphas, c.series * base.alphas.series - 1, -1e-9);
    base.out = make(c.steps, 7);
    solve(base);

    HpfCoupled posterior = base;
    posterior.task = HPF_COUPLED_POSTERIOR, posterior.draws = 2;
    posterior.rhs = make(2 * c.steps, -0.5), posterior.extra = make(2 * c.steps, 7);
    solve(posterior);

    std::vector<double> kept(c.series * plan_coupled(base).kept, NAN);
    base.kept = kept.data(), base.rhs = make(c.steps, -0.5);
    solve(base);

    base.task = HPF_COUPLED_GRADIENTS;
    base.extra = make(c.steps, 7), base.dalphas = make(rows, 7), base.dfilters = make(window, 7);
    solve(base);
  }
};

bool agrees(const Case& c) {
  const Run cuda(c, true), cpu(c, false);
  int64_t differing = 0;
  for (size_t at = 0; at < cpu.results.size(); ++at) {
    const double found = cuda.results[at], expected = cpu.results[at];
    const bool both_singular = c.flags & HPF_BAD_PIVOT && std::isnan(found) && std::isnan(expected);
    differing += !both_singular && !(fabs(found - expected) <= 1e-9 * (1 + fabs(expected)));
  }
  if (!differing && cuda.flags == c.flags && cpu.flags == c.flags) return true;
  printf("%ld x %ld x %ld, %ld lags: %ld values differ, flags %d and %d\n", c.series, c.steps, c.channels, c.lags,
         differing, cuda.flags, cpu.flags);
  return false;
}

}  // namespace

int main() {
  std::vector<Case> cases{{1, 3, 19, 1}, {1, 6, 9, 4},        {1, 40, 1, 2},
                          {2, 2, 3, 3},  {5, 4, 2, 2, true},  {2, 4, 3, 1, false, HPF_BAD_VALUE},
                          {1, 2, 3, 0},  {1, 3, 10, 1, true}, {2, 4, 3, 1, false, HPF_BAD_PIVOT}};
  for (int64_t channels = 4; channels <= 8; ++channels) cases.push_back({1, 3, channels, 1});
  int failures = 0;
  for (const Case& c : cases) failures += !agrees(c);
  printf("%zu cases, %d failures\n", cases.size(), failures);
  return failures != 0;
}
