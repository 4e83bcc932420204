// Runs each task through the CUDA source on the host, and through the CPU library, and compares the results.
#include <cstdio>
#include <string>

#include "cases.h"

namespace {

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
  for (int64_t task : {HPF_SOLVE, HPF_GRADIENTS, HPF_SCORE}) {
    for (int64_t order = 1; order <= 6; ++order) {
      // Fused, over several blocks of steps, with times and alphas of each series' own.
      cases.push_back({task, 35, 63 + order * order, 1, order, order != 4, false, false, false, true});
      // Cut into pieces. With 5 systems or more, the CPU solves them whole.
      cases.push_back({task, order % 2 ? 5 : 1, 4100 + 50 * order, order % 2 ? 1 : 5, order, order != 2, order > 3});
    }
    // Too few observations, whole and in pieces.
    cases.push_back({task, 40, 140, 1, 2, true, false, false, true, true});
    cases.push_back({task, 6, 4100, 1, 3, true, true, false, true});
  }
  cases.push_back({HPF_SOLVE, 40, 9, 2, 2, true, true, true});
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
  // The gradients of ten million steps, alone and in the largest batches that are cut and that are not.
  for (int64_t series : {1, 2048, 100000}) {
    HpfProblem huge = build({HPF_GRADIENTS, 1, 9, 1, 2, true, true}, inputs, outputs);
    huge.series = series, huge.steps = 10'000'000;
    failures += hpf_cuda_workspace_bytes(&huge) > (series == 1 ? int64_t{64} << 20 : int64_t{2} << 30);
  }
  std::printf("%d cases, %d failures\n", int(cases.size()), failures);
  return failures != 0;
}
